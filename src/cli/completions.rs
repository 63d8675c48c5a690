//! `skep completions`, and the answers that kubectl wants when it completes `kubectl skep`.

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, mut command: Command) -> anyhow::Result<()> {
    // The generator panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "skep", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// kubectl runs `kubectl_complete-skep` with the words so far, the last of them unfinished, and reads a choice a line.
pub fn for_kubectl(mut command: Command, words: &[String]) -> Vec<String> {
    command.build();
    let (unfinished, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let choices: Vec<String> = match before.first().and_then(|name| command.find_subcommand(name)) {
        None => {
            command.get_subcommands().filter(|each| !each.is_hide_set()).map(|each| each.get_name().into()).collect()
        }
        Some(subcommand) if unfinished.starts_with('-') => {
            subcommand.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
        }
        Some(subcommand) => {
            let flag = subcommand.get_arguments().find(|flag| {
                let names =
                    [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|s| format!("-{s}"))];
                flag.get_action().takes_values() && names.contains(&before.last().cloned())
            });
            flag.into_iter().flat_map(|flag| flag.get_possible_values()).map(|value| value.get_name().into()).collect()
        }
    };
    choices.into_iter().filter(|choice| choice.starts_with(unfinished)).collect()
}
