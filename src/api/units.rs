//! Durations, sizes, CPU amounts and file modes, read as people type them.

use std::{borrow::Cow, fmt, ops::Deref, str::FromStr, time::Duration};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A value that does not fit its field.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{value:?} {expected}")]
pub struct ValueError {
    pub(super) value: String,
    pub(super) expected: &'static str,
}

impl ValueError {
    pub(super) fn new(value: &str, expected: &'static str) -> Self {
        Self { value: value.to_owned(), expected }
    }
}

/// YAML makes a number of whatever looks like one.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a string or a whole number that is not negative")]
enum Scalar {
    Number(u64),
    Text(String),
}

/// Gives a type its text form in JSON, its schema, and `Deref` to the plain value.
macro_rules! unit {
    ($name:ident, $plain:ty, $from_number:expr, $schema:expr) => {
        impl Deref for $name {
            type Target = $plain;
            fn deref(&self) -> &$plain {
                &self.0
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match Scalar::deserialize(deserializer)? {
                    Scalar::Number(number) => $from_number(number),
                    Scalar::Text(text) => text.parse(),
                }
                .map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

fn as_text<T: FromStr>(number: u64) -> Result<T, T::Err> {
    number.to_string().parse()
}

/// In a schema: a sentence on how its value is written, for the end of its field's description.
pub(super) const FORM_KEY: &str = "title";
pub(super) const FORM_LEAD: &str = "Form: ";

/// A number or a string. The type admits both, so that a CEL rule gets to say what is wrong.
/// The API server has one budget for all rules, and prices these as if the string filled a request. So keep patterns
/// short, and write `type(self) in [string]`, which costs less than `==`.
fn scalar_schema(rule: &str, message: &str) -> Schema {
    json_schema!({
        FORM_KEY: format!("{FORM_LEAD}{}.", message.trim_start_matches("must be ")),
        // Without a type `kubectl explain` says Object, and without a format server-side apply refuses a number.
        "type": "string",
        "format": "int-or-string",
        "x-kubernetes-int-or-string": true,
        "x-kubernetes-validations": [{"rule": rule, "message": message}],
    })
}

/// Reads `1.5h` from the start of `text`, and returns it in the smallest unit, with the rest of the text.
fn leading_amount<'a>(text: &'a str, units: &[(&str, u64)]) -> Option<(u64, &'a str)> {
    let (number, rest) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
    let (_, scale) = units.iter().find(|(name, _)| *name == unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let digits = |part: &str| (1..=15).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    if !digits(whole) || !digits(fraction) {
        return None;
    }
    let scaled = |part: &str| part.parse::<u128>().ok().map(|part| part * u128::from(*scale));
    let amount = scaled(whole)? + scaled(fraction)? / 10u128.pow(u32::try_from(fraction.len()).ok()?);
    Some((u64::try_from(amount).unwrap_or(u64::MAX), rest))
}

fn whole_amount(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    leading_amount(text, units).filter(|(_, rest)| rest.is_empty()).map(|(amount, _)| amount)
}

/// Writes `amount` in the first of `units` that divides it.
fn write_amount(f: &mut fmt::Formatter<'_>, amount: u64, units: &[(&str, u64)]) -> fmt::Result {
    match units.iter().find(|(_, scale)| amount >= *scale && amount.is_multiple_of(*scale)) {
        Some((name, scale)) => write!(f, "{}{name}", amount / scale),
        None => write!(f, "{amount}"),
    }
}

/// A length of time, such as `90s`, `1h30m` or `30d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
    const EXPECTED: &str = "must be a duration with a unit (ms, s, m, h, d), such as 90s, 1h30m or 30d";
    const PATTERN: &str = r"^(\d{1,9}(\.\d{1,9})?(ms|[smhd]))+$";
    /// Longer spans count as this century, so that adding one to a clock cannot overflow.
    const MAX_MILLIS: u64 = 36_500 * 86_400_000;

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// The schema of a span for which zero would make no sense.
    pub(super) fn above_zero(_: &mut SchemaGenerator) -> Schema {
        scalar_schema(
            &format!("type(self) in [string] && self.matches(r'{}') && self.matches('[1-9]')", Self::PATTERN),
            &format!("{}, and above zero", Self::EXPECTED),
        )
    }
}

impl FromStr for Span {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        if text == "0" {
            return Ok(Self::default());
        }
        let (mut millis, mut rest) = (0u64, text);
        loop {
            let (part, after) =
                leading_amount(rest, &Self::UNITS).ok_or_else(|| ValueError::new(text, Self::EXPECTED))?;
            (millis, rest) = (millis.saturating_add(part), after);
            if rest.is_empty() {
                return Ok(Self(Duration::from_millis(millis.min(Self::MAX_MILLIS))));
            }
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match u64::try_from(self.0.as_millis()).unwrap_or(Self::MAX_MILLIS) {
            0 => f.write_str("0s"),
            millis => write_amount(f, millis, &Self::UNITS),
        }
    }
}

unit!(
    Span,
    Duration,
    as_text,
    scalar_schema(
        &format!("type(self) in [int] ? self == 0 : self == '0' || self.matches(r'{}')", Span::PATTERN),
        Span::EXPECTED
    )
);

/// A number of bytes, such as `32Mi` or `1G`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    const UNITS: [(&str, u64); 9] = [
        ("Ti", 1 << 40),
        ("T", 1_000_000_000_000),
        ("Gi", 1 << 30),
        ("G", 1_000_000_000),
        ("Mi", 1 << 20),
        ("M", 1_000_000),
        ("Ki", 1 << 10),
        ("k", 1000),
        ("", 1),
    ];
    const EXPECTED: &str = "must be a size above zero with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as 32Mi or 1G";

    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn quantity(self) -> Quantity {
        Quantity(self.to_string())
    }

    /// The schema of a size with bounds.
    pub(super) fn between(_: &mut SchemaGenerator, least: &str, most: &str) -> Schema {
        let rule = format!(
            "type(self) in [string] && isQuantity(self) && !quantity(self).isLessThan(quantity('{least}')) \
             && !quantity(self).isGreaterThan(quantity('{most}'))"
        );
        let example = if most.ends_with("Ti") { "48Gi" } else { most };
        let message = format!(
            "must be a size from {least} to {most}, with a unit (k, M, G, T, Ki, Mi, Gi, Ti), such as {example}"
        );
        let mut schema = scalar_schema(&rule, &message);
        schema.insert("pattern".into(), "^[0-9]{1,7}([.][0-9]{1,3})?([kMGT]|[KMGT]i)$".into());
        schema
    }
}

impl FromStr for Size {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        whole_amount(text, &Self::UNITS).map(Self).ok_or_else(|| ValueError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_amount(f, self.0, &Self::UNITS)
    }
}

// A small bare number is a forgotten unit, not a count of bytes.
unit!(
    Size,
    u64,
    as_text,
    scalar_schema(
        "type(self) in [int] ? self >= 4096 : self.matches('^(0[.]0?[1-9]|[1-9][0-9.]{0,6})([kMGT]|[KMGT]i)$')",
        Size::EXPECTED
    )
);

/// Thousandths of a core, written `500m` or `2`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpu(pub u64);

impl Cpu {
    const UNITS: [(&str, u64); 2] = [("", 1000), ("m", 1)];
    const EXPECTED: &str = "must be a number of cores above zero, such as 2 or 500m";

    pub fn quantity(self) -> Quantity {
        Quantity(self.to_string())
    }
}

impl FromStr for Cpu {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        whole_amount(text, &Self::UNITS).map(Self).ok_or_else(|| ValueError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_amount(f, self.0, &Self::UNITS)
    }
}

unit!(
    Cpu,
    u64,
    as_text,
    scalar_schema(
        r"type(self) in [int] ? self > 0 : self.matches(r'^([1-9]\d{0,5}m?|\d{1,3}\.\d{1,3})$')",
        Cpu::EXPECTED
    )
);

/// A file's permission bits, written `0644` with or without quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub u32);

impl Mode {
    const EXPECTED: &str = "must be an octal mode in quotes, such as \"0644\"";
    /// YAML turns an unquoted 0644 into 420. These numbers are far likelier to be modes that lost their zero.
    const AMBIGUOUS: [u64; 10] = [100, 111, 200, 222, 300, 333, 400, 440, 444, 500];

    fn from_number(number: u64) -> Result<Self, ValueError> {
        u32::try_from(number)
            .ok()
            .filter(|bits| *bits <= 0o777 && !Self::AMBIGUOUS.contains(&number))
            .map(Self)
            .ok_or_else(|| ValueError::new(&number.to_string(), Self::EXPECTED))
    }

    fn schema() -> Schema {
        let rule = format!("type(self) in [string] || self >= 0 && self <= 511 && !(self in {:?})", Self::AMBIGUOUS);
        let mut schema = scalar_schema(&rule, Self::EXPECTED);
        schema.insert("pattern".into(), "^(0o?)?[0-7]{3,4}$".into());
        schema
    }
}

impl FromStr for Mode {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let bits = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok().filter(|bits| *bits <= 0o7777);
        bits.map(Self).ok_or_else(|| ValueError::new(text, Self::EXPECTED))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

unit!(Mode, u32, Mode::from_number, Mode::schema());

/// The schema of a string that people leave unquoted. YAML has changed `000123` by then, so a number is refused.
pub(super) fn quoted_text(_: &mut SchemaGenerator) -> Schema {
    let mut schema = scalar_schema("type(self) in [string]", "must be in quotes, since YAML reads it as a number");
    schema.remove(FORM_KEY);
    schema
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn spans_are_read_as_typed() {
        for (text, millis) in
            [("90s", 90_000), ("1h30m", 5_400_000), ("1.5h", 5_400_000), ("30d", 2_592_000_000), ("250ms", 250)]
        {
            assert_eq!(text.parse(), Ok(Span(Duration::from_millis(millis))), "{text}");
        }
        assert_eq!(from_value::<Span>(json!(0)).unwrap(), Span::default());
        for text in ["", "30", "1M", "-1s", "1h30", "s", "1 s", "1..5s"] {
            assert!(text.parse::<Span>().unwrap_err().to_string().contains("with a unit"), "{text}");
        }
    }

    #[test]
    fn sizes_tell_decimal_from_binary_units() {
        for (text, bytes) in [("1G", 1_000_000_000), ("1Gi", 1 << 30), ("1.5Mi", 3 << 19), ("65536", 65_536)] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["32m", "1GB", "1Gi1Mi", ""] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_mode_means_the_same_quoted_or_not_or_is_refused() {
        for written in [json!(0o644), json!("0644"), json!("644"), json!("0o644")] {
            assert_eq!(from_value::<Mode>(written).unwrap(), Mode(0o644));
        }
        for written in [json!(644), json!(400), json!("rw-"), json!("0999")] {
            assert!(from_value::<Mode>(written).unwrap_err().to_string().contains("in quotes"));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn values_survive_their_text_form(number in 0u64..1 << 40, shift in 0u32..40) {
            let number = number >> shift << shift;
            let span = Span(Duration::from_millis(number));
            prop_assert_eq!(span.to_string().parse(), Ok(span));
            prop_assert_eq!(Size(number).to_string().parse(), Ok(Size(number)));
            prop_assert_eq!(Cpu(number).to_string().parse(), Ok(Cpu(number)));
        }

        #[test]
        fn no_span_overflows_a_clock(text in "([0-9.]{1,20}[a-zé]{0,2}){1,4}") {
            if let Ok(span) = text.parse::<Span>() {
                prop_assert!(std::time::Instant::now().checked_add(span.0).is_some());
            }
        }
    }
}
