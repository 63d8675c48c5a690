//! Reads a crontab, as Debian's cron does.

use jiff::civil::DateTime;

/// Each field's name in an error, its range, and the words for its first values.
const FIELDS: [(&str, u8, u8, &str); 5] = [
    ("minute", 0, 59, ""),
    ("hour", 0, 23, ""),
    ("day-of-month", 1, 31, ""),
    ("month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    ("day-of-week", 0, 7, "sun mon tue wed thu fri sat"),
];

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Blank,
    Variable(&'a str, &'a str),
    /// With the rest of the line.
    Job(Schedule, &'a str),
}

#[derive(Debug, Default, PartialEq)]
pub struct Schedule {
    /// A bit for each value of each field.
    bits: [u64; 5],
    /// Neither day is `*`, so either will do.
    takes_either_day: bool,
}

impl Schedule {
    pub fn is_due(&self, at: DateTime) -> bool {
        let ([minute, hour, day, month, weekday], has) = (self.bits, |bits: u64, value: i8| bits >> value & 1 == 1);
        let (day, weekday) = (has(day, at.day()), has(weekday | weekday >> 7, at.weekday().to_sunday_zero_offset()));
        let is_day = if self.takes_either_day { day || weekday } else { day && weekday };
        is_day && has(minute, at.minute()) && has(hour, at.hour()) && has(month, at.month())
    }
}

pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once([' ', '\t']).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// An error names what is bad.
pub fn parse(line: &str) -> Result<Line<'_>, &'static str> {
    let line = line.trim_start();
    if line.is_empty() || line.starts_with('#') {
        return Ok(Line::Blank);
    }
    let is_name = |name: &str| name.trim_end().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) {
        return Ok(Line::Variable(name.trim_end(), value.trim().trim_matches(['"', '\''])));
    }
    let (schedule, command) = match first_word(line) {
        ("@reboot", command) => (Schedule::default(), command),
        ("@hourly", command) => (fields("0 * * * *")?.0, command),
        ("@daily" | "@midnight", command) => (fields("0 0 * * *")?.0, command),
        ("@weekly", command) => (fields("0 0 * * 0")?.0, command),
        ("@monthly", command) => (fields("0 0 1 * *")?.0, command),
        ("@yearly" | "@annually", command) => (fields("0 0 1 1 *")?.0, command),
        (word, _) if word.starts_with('@') => return Err("time specifier"),
        _ => fields(line)?,
    };
    if command.is_empty() { Err("command") } else { Ok(Line::Job(schedule, command)) }
}

fn fields(mut rest: &str) -> Result<(Schedule, &str), &'static str> {
    let mut schedule = Schedule { takes_either_day: true, ..Schedule::default() };
    for (bits, (name, least, most, words)) in schedule.bits.iter_mut().zip(FIELDS) {
        let field;
        (field, rest) = first_word(rest);
        schedule.takes_either_day &= !(name.starts_with("day") && field.starts_with('*'));
        let value = |text: &str| {
            let named = words.split_whitespace().position(|word| text.eq_ignore_ascii_case(word));
            named.map(|index| least + index as u8).or(text.parse().ok()).filter(|it| (least..=most).contains(it))
        };
        for part in field.split(',') {
            let (range, step) = part.split_once('/').unwrap_or((part, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last) = if range == "*" { (least, most) } else { value(first).zip(value(last)).ok_or(name)? };
            let step = step.parse().ok().filter(|step| *step > 0).ok_or(name)?;
            *bits = (first..=last).step_by(step).fold(*bits, |bits, value| bits | 1 << value);
        }
    }
    Ok((schedule, rest))
}

/// Parts a command from its input, which follows a `%`.
pub fn command_and_input(text: &str) -> (String, String) {
    let text = text.replace("\\%", "\0").replace('%', "\n").replace('\0', "%");
    text.split_once('\n')
        .map_or((text.clone(), String::new()), |(command, input)| (command.into(), format!("{input}\n")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_job_is_due_when_cron_would_run_it() {
        let sunday = jiff::civil::date(2026, 3, 1).at(4, 30, 0, 0);
        let is_due = |times| matches!(parse(&format!("{times} a=b")), Ok(Line::Job(it, "a=b")) if it.is_due(sunday));
        assert!(["* * * * *", "*/15 1-5 * Mar 7", "0,30 4 9 * sun", "30\t4  1 * 3"].into_iter().all(is_due));
        assert!(!["*/7 * * * *", "30 4 * * 1-5", "30 4 2 * *", "@hourly", "@reboot"].into_iter().any(is_due));
    }

    #[test]
    fn an_error_names_its_field() {
        let faults = ["60 * * * * x", "* */0 * * * x", "* * * * x", "* * * * *", "@often x"].map(|it| parse(it).err());
        assert_eq!(faults, ["minute", "hour", "day-of-week", "command", "time specifier"].map(Some));
        assert_eq!(parse("PATH = \"/bin\""), Ok(Line::Variable("PATH", "/bin")));
        assert_eq!(command_and_input(r"date +\%s%a%b"), ("date +%s".into(), "a\nb\n".into()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_job_keeps_the_end_of_its_line_whatever_comes_before(times in "([0-9]{1,3}|[*/,@ -]|é|mon){0,16}") {
            if let Ok(Line::Job(_, command)) = parse(&format!("{times} x")) {
                prop_assert!(command.ends_with('x'));
            }
        }
    }
}
