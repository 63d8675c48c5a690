//! `iptables`. It keeps and lists rules, and none of them filters anything.

use std::ffi::OsString;

use super::client::{self, Desk, Status, fail};
use crate::guest::petition::{Petition, Ruling};

const VERSION: &str = "v1.8.9 (nf_tables)";
const TABLES: [(&str, &str); 4] = [
    ("filter", "INPUT FORWARD OUTPUT"),
    ("nat", "PREROUTING INPUT OUTPUT POSTROUTING"),
    ("mangle", "PREROUTING INPUT FORWARD OUTPUT POSTROUTING"),
    ("raw", "PREROUTING OUTPUT"),
];
#[rustfmt::skip]
const COMMANDS: [(&str, &str); 13] = [
    ("-A", "--append"), ("-I", "--insert"), ("-D", "--delete"), ("-C", "--check"), ("-L", "--list"), ("-S", "--list-rules"),
    ("-F", "--flush"), ("-Z", "--zero"), ("-N", "--new-chain"), ("-X", "--delete-chain"), ("-P", "--policy"),
    ("-V", "--version"), ("-R", "--replace"),
];

/// Each line is a table's name, and then what `-S` prints.
struct Rules(Vec<Vec<String>>);

impl Rules {
    fn exchange(new: Option<&Self>) -> Result<Self, Box<dyn std::error::Error>> {
        let text = new.map(|rules| rules.0.iter().map(|line| line.join(" ") + "\n").collect());
        let Ruling::Text(text) = Desk::connect()?.ask(&Petition::Firewall(text))? else {
            return Err("Memory allocation problem.".into());
        };
        let policies = TABLES
            .iter()
            .flat_map(|(table, chains)| chains.split(' ').map(move |chain| format!("{table} -P {chain} ACCEPT\n")));
        let text = if text.is_empty() { policies.collect() } else { String::from_utf8_lossy(&text).into_owned() };
        Ok(Self(text.lines().map(|line| line.split(' ').map(Into::into).collect()).collect()))
    }

    /// Each line's place, its command, its chain and its rest.
    fn of<'a>(
        &'a self,
        table: &'a str,
        chain: Option<&'a str>,
    ) -> impl Iterator<Item = (usize, &'a str, &'a str, &'a [String])> {
        self.0.iter().enumerate().filter_map(move |(index, line)| match line.as_slice() {
            [own, command, name, rest @ ..] if own == table && chain.is_none_or(|it| it == name) => {
                Some((index, &**command, &**name, rest))
            }
            _ => None,
        })
    }

    fn list(&self, table: &str, chain: Option<&str>, is_numeric: bool) -> String {
        let chains = self.of(table, chain).filter(|(_, command, ..)| *command != "-A").map(|(_, _, name, policy)| {
            let rules = self.of(table, Some(name)).filter(|(_, command, ..)| *command == "-A").map(|(.., words)| {
                let value = |option: &str| words.iter().skip_while(|word| *word != option).nth(1).map(String::as_str);
                let (protocol, anywhere) =
                    (value("-p").unwrap_or("all"), if is_numeric { "0.0.0.0/0" } else { "anywhere" });
                let [from, to] = ["-s", "-d"].map(|option| value(option).unwrap_or(anywhere));
                let port = value("--dport").map(|port| format!(" {protocol} dpt:{port}")).unwrap_or_default();
                format!("{:10} {protocol:4} --  {from:20} {to:20}{port}\n", value("-j").unwrap_or_default())
            });
            let policy = policy.first().map_or("0 references".into(), |policy| format!("policy {policy}"));
            format!(
                "Chain {name} ({policy})\ntarget     prot opt source               destination         \n{}",
                String::from_iter(rules)
            )
        });
        chains.collect::<Vec<_>>().join("\n")
    }
}

fn refuse() -> Status {
    fail(
        4,
        format!("iptables {VERSION}: Could not fetch rule set generation id: Permission denied (you must be root)\n"),
    )
}

pub fn run(arguments: Vec<OsString>) -> Status {
    let (mut words, mut table, mut command) = (client::words(&arguments).into_iter(), "filter".to_owned(), "");
    let (mut rest, mut is_numeric) = (Vec::new(), false);
    while let Some(word) = words.next() {
        let is_bundle =
            word.strip_prefix('-').is_some_and(|letters| letters.chars().all(|letter| "nvxwL".contains(letter)));
        match COMMANDS
            .iter()
            .find(|(short, long)| word == *short || word == *long || is_bundle && *short == "-L" && word.contains('L'))
        {
            Some((short, _)) => command = short,
            None if word == "-t" || word == "--table" => table = words.next().unwrap_or_default(),
            None if is_bundle || word == "--line-numbers" || word == "--wait" => {}
            None => rest.push(word.clone()),
        }
        is_numeric |= is_bundle && word.contains('n');
    }
    match command {
        "" => {
            return fail(
                2,
                format!(
                    "iptables {VERSION}: no command specified\nTry `iptables -h' or 'iptables --help' for more information."
                ),
            );
        }
        "-V" => return Ok(0).inspect(|_| println!("iptables {VERSION}")),
        _ if !client::is_root() => return refuse(),
        _ => {}
    }
    let (mut rules, chain) = (Rules::exchange(None)?, rest.first().cloned());
    let number = rest.get(1).and_then(|number| number.parse::<usize>().ok()).inspect(|_| drop(rest.remove(1)));
    let places = |commands: &[&str]| {
        Vec::from_iter(rules.of(&table, chain.as_deref()).filter(|it| commands.contains(&it.1)).map(|it| it.0))
    };
    let (heads, own, members) = (places(&["-P", "-N"]), places(&["-N"]), places(&["-A"]));
    let line =
        |command: &str| [table.clone(), command.into()].into_iter().chain(rest.iter().cloned()).collect::<Vec<_>>();
    let numbered = number.and_then(|number| members.get(number.checked_sub(1)?)).copied();
    let (doomed, added) = match (command, numbered.or(rules.0.iter().position(|known| *known == line("-A")))) {
        ("-N", _) if heads.is_empty() => (Vec::new(), Some((rules.0.len(), line("-N")))),
        ("-N", _) => return Err("Chain already exists.".into()),
        _ if heads.is_empty() => return Err("No chain/target/match by that name.".into()),
        ("-L", _) => return Ok(0).inspect(|_| print!("{}", rules.list(&table, chain.as_deref(), is_numeric))),
        ("-S", _) => {
            rules.of(&table, chain.as_deref()).for_each(|(_, command, name, rest)| {
                println!("{}", format!("{command} {name} {}", rest.join(" ")).trim_end())
            });
            return Ok(0);
        }
        ("-A", _) => (Vec::new(), Some((rules.0.len(), line("-A")))),
        ("-I", _) => (Vec::new(), Some((numbered.or(members.first().copied()).unwrap_or(rules.0.len()), line("-A")))),
        ("-P", _) => (heads.clone(), heads.first().map(|head| (*head, line("-P")))),
        ("-F", _) => (members, None),
        ("-X", _) => (own, None),
        ("-D", Some(found)) => (vec![found], None),
        ("-R", Some(found)) => (vec![found], Some((found, line("-A")))),
        ("-C", Some(_)) | ("-Z", _) => return Ok(0),
        _ => return Err("Bad rule (does a matching rule exist in that chain?).".into()),
    };
    doomed.into_iter().rev().for_each(|index| drop(rules.0.remove(index)));
    added.into_iter().for_each(|(index, line)| rules.0.insert(index, line));
    Rules::exchange(Some(&rules)).map(|_| 0)
}

pub fn save(_: Vec<OsString>) -> Status {
    if !client::is_root() {
        return refuse();
    }
    println!("# Generated by iptables-save {VERSION}\n*filter");
    for (_, command, chain, rest) in Rules::exchange(None)?.of("filter", None) {
        match command {
            "-A" => println!("-A {chain} {}", rest.join(" ")),
            _ => println!(":{chain} {} [0:0]", rest.first().map_or("-", String::as_str)),
        }
    }
    println!("COMMIT");
    Ok(0)
}
