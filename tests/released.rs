//! Uses every public item of release 0.1.0 by its path and signature, so that breaking one fails to compile.
//!
//! A release adds lines here, and changes none. Enums may gain variants, so none is matched exhaustively.

#![allow(dead_code, reason = "most of this is only compiled")]
#![allow(clippy::type_complexity, clippy::too_many_arguments, reason = "signatures are spelled out as released")]

use std::fmt::Debug;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The traits that most plain data derives.
trait Data: Clone + Debug + PartialEq + Serialize + DeserializeOwned {}
impl<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned> Data for T {}

fn type_of<T>(_: &T) -> PhantomData<T> {
    PhantomData
}

/// Lets through only what can go to another thread, as a spawned future must.
fn send<T: Send>(value: T) -> T {
    value
}

/// The expression has exactly this type. A `let` with a type would also take whatever coerces to it.
macro_rules! has_type {
    ($value:expr, $type:ty) => {{
        let found = crate::type_of(&$value);
        let _: std::marker::PhantomData<$type> = found;
    }};
}

/// Each function, method or constant has this type.
macro_rules! signatures {
    ($($item:path: $type:ty;)*) => {
        $(const _: $type = $item;)*
    };
}

/// Each async function has this signature, and its future is `Send`.
macro_rules! async_signatures {
    ($($function:path: fn($($name:ident: $type:ty),* $(,)?) $(-> $output:ty)?;)*) => {
        $(const _: () = {
            fn exactly(_: impl AsyncFn($($type),*) $(-> $output)?) {}
            fn call($($name: $type),*) {
                exactly($function);
                drop(crate::send($function($($name),*)));
            }
        };)*
    };
}

/// Asserts the type and the value of each constant.
macro_rules! assert_constants {
    ($($constant:path: $type:ty = $value:expr;)*) => {
        $(
            const _: $type = $constant;
            assert_eq!($constant, $value, stringify!($constant));
        )*
    };
}

/// Each struct has these public fields and no others. With `and ..`, it may have others.
macro_rules! structs {
    ($($struct:path { $($field:ident: $type:ty),* $(,)? } $(and $rest:tt)?;)*) => {
        $(const _: fn(&$struct) = |value| {
            let $struct { $($field: _,)* $($rest)? } = value;
            $(has_type!(value.$field, $type);)*
        };)*
    };
}

/// Each enum has at least these variants, and each of those has exactly these fields.
macro_rules! enums {
    ($($enum:ty { $($variant:ident $(($($types:tt)*))? $({ $($fields:tt)* })?),* $(,)? })*) => {
        $(const _: () = {
            type Enum = $enum;
            $(variant!($variant $(($($types)*))? $({ $($fields)* })?);)*
        };)*
    };
}

macro_rules! variant {
    ($variant:ident) => {
        const _: Enum = Enum::$variant;
    };
    ($variant:ident($($type:ty),*)) => {
        const _: fn($($type),*) -> Enum = Enum::$variant;
    };
    ($variant:ident { $($field:ident: $type:ty),* $(,)? }) => {
        const _: fn(Enum) = |value| {
            if let Enum::$variant { $($field),* } = value {
                $(has_type!($field, $type);)*
            }
        };
    };
}

/// Each type has these traits, beside `Send`, `Sync` and `Unpin`.
macro_rules! implements {
    ($($type:ty $(: $($trait:path),+)?;)*) => {
        $(const _: () = {
            const fn check<T: Send + Sync + Unpin $($(+ $trait)+)?>() {}
            check::<$type>();
        };)*
    };
}

/// Each alias stands for this type.
macro_rules! aliases {
    ($($alias:ty = $type:ty;)*) => {
        $(const _: std::marker::PhantomData<$alias> = std::marker::PhantomData::<$type>;)*
    };
}

#[path = "released/api.rs"]
mod api;
#[path = "released/cli.rs"]
mod cli;
#[path = "released/event.rs"]
mod event;
#[path = "released/evidence.rs"]
mod evidence;
#[cfg(target_os = "linux")]
#[path = "released/guest.rs"]
mod guest;
#[path = "released/mcp.rs"]
mod mcp;
#[path = "released/metrics.rs"]
mod metrics;
#[path = "released/operator.rs"]
mod operator;
#[path = "released/pods.rs"]
mod pods;
#[path = "released/review.rs"]
mod review;
#[path = "released/session.rs"]
mod session;
#[path = "released/ssh.rs"]
mod ssh;
#[path = "released/wire.rs"]
mod wire;
