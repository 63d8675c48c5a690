//! The tools that report on the hardware, which the real ones would read from devices.

use std::ffi::OsString;

use super::client::{self, Status, fail};
use crate::guest::machine::hardware::{self, Device, Fact};
use crate::guest::machine::{self, Model, cpu, logs};

/// The letters of all short options.
fn letters(words: &[String]) -> String {
    words.iter().filter(|word| !word.starts_with("--")).filter_map(|word| word.strip_prefix('-')).collect()
}

fn value<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words.iter().skip_while(|word| !names.contains(&word.as_str())).nth(1).map(String::as_str)
}

pub fn lspci(arguments: Vec<OsString>) -> Status {
    let words = client::words(&arguments);
    let (letters, slot) = (letters(&words), value(&words, &["-s"]).unwrap_or_default());
    for Device { slot, class: (class, kind), id: (vendor, device), name, driver } in
        hardware::pci(&client::model()?).iter().filter(|it| it.slot.contains(slot))
    {
        match letters.matches('n').count() {
            0 => println!("{slot} {kind}: {name}"),
            1 => println!("{slot} {class:04x}: {vendor:04x}:{device:04x}"),
            _ => println!("{slot} {kind} [{class:04x}]: {name} [{vendor:04x}:{device:04x}]"),
        }
        if letters.contains(['k', 'v']) && !driver.is_empty() {
            println!("\tKernel driver in use: {driver}");
        }
    }
    Ok(0)
}

fn tables(model: &Model) -> Vec<Fact> {
    let fact = |section, label, keyword, value: String| Fact { section, label, keyword, file: "", value };
    let mut facts = hardware::firmware(model);
    facts.extend([
        fact(
            "Processor",
            "Manufacturer",
            "processor-manufacturer",
            if cpu::is_amd(model) { "AMD" } else { "Intel" }.into(),
        ),
        fact("Processor", "Version", "processor-version", cpu::name(model).into()),
        fact("Processor", "Current Speed", "processor-frequency", format!("{:.0} MHz", cpu::megahertz(model))),
        fact("Processor", "Core Count", "", model.given.cpus.to_string()),
        fact(
            "Memory",
            "Size",
            "",
            match model.given.memory >> 20 {
                size if size % 1024 == 0 => format!("{} GB", size / 1024),
                size => format!("{size} MB"),
            },
        ),
        fact("Memory", "Form Factor", "", "DIMM".into()),
    ]);
    facts
}

pub fn dmidecode(arguments: Vec<OsString>) -> Status {
    const TYPES: [(&str, &str); 5] =
        [("BIOS", "0"), ("System", "1"), ("Chassis", "3"), ("Processor", "4"), ("Memory", "17")];
    if !client::is_root() {
        return fail(
            1,
            "/sys/firmware/dmi/tables/smbios_entry_point: Permission denied\nCan't read memory from /dev/mem",
        );
    }
    let (words, facts) = (client::words(&arguments), tables(&client::model()?));
    if let Some(keyword) = value(&words, &["-s", "--string"]) {
        facts.iter().filter(|fact| fact.keyword == keyword).for_each(|fact| println!("{}", fact.value));
        return Ok(0);
    }
    println!("# dmidecode 3.4\nGetting SMBIOS data from sysfs.\nSMBIOS 2.8 present.\n");
    let wanted = value(&words, &["-t", "--type"]);
    for (section, number) in TYPES
        .into_iter()
        .filter(|(name, number)| wanted.is_none_or(|it| it == *number || it.eq_ignore_ascii_case(name)))
    {
        let title = if section == "Memory" { "Device" } else { "Information" };
        println!("Handle 0x{number:0>2}00, DMI type {number}, 27 bytes\n{section} {title}");
        facts
            .iter()
            .filter(|fact| fact.section == section)
            .for_each(|fact| println!("\t{}: {}", fact.label, fact.value));
        println!();
    }
    Ok(0)
}

pub fn dmesg(arguments: Vec<OsString>) -> Status {
    if !client::is_root() {
        return Err("read kernel buffer failed: Operation not permitted".into());
    }
    let (letters, model) = (letters(&client::words(&arguments)), client::model()?);
    for (after, text) in logs::boot(&model).into_iter().filter(|_| !letters.contains('C')) {
        match letters.contains('T') {
            true => println!("[{}] {text}", machine::date(model.given.booted + after as u64, "%a %b %e %T %Y")),
            false => println!("[{after:12.6}] {text}"),
        }
    }
    Ok(0)
}

pub fn detect_virt(arguments: Vec<OsString>) -> Status {
    let words = client::words(&arguments);
    let has = |letter, name| letters(&words).contains(letter) || words.iter().any(|word| word == name);
    let is_none = has('c', "--container") || has('r', "--chroot");
    if !has('q', "--quiet") {
        println!("{}", if is_none { "none" } else { "kvm" });
    }
    Ok(is_none.into())
}

pub fn nvidia_smi(arguments: Vec<OsString>) -> Status {
    const DRIVER: &str = "535.216.01";
    let (words, model) = (client::words(&arguments), client::model()?);
    let (name, uuid) = (hardware::nvidia(&model).unwrap_or_default(), format!("GPU-{}", model.uuid("gpu")));
    let has = |option: &str| words.iter().any(|word| word.contains(option));
    if let Some(fields) = words.iter().find_map(|word| word.strip_prefix("--query-gpu=")) {
        let answer = |field| match field {
            "name" | "gpu_name" => &name,
            "uuid" => &uuid,
            "driver_version" => DRIVER,
            "count" => "1",
            "index" => "0",
            _ => "[N/A]",
        };
        let heading = if has("noheader") { String::new() } else { format!("{}\n", fields.replace(',', ", ")) };
        println!("{heading}{}", fields.split(',').map(answer).collect::<Vec<_>>().join(", "));
    } else if has("-L") || has("--list-gpus") {
        println!("GPU 0: {name} (UUID: {uuid})");
    } else if has("-q") {
        println!(
            "\n==============NVSMI LOG==============\n\n{:42}: {DRIVER}\n\n{:42}: 1",
            "Driver Version", "Attached GPUs"
        );
        println!("GPU 00000000:00:05.0\n    {:38}: {name}\n    {:38}: {uuid}", "Product Name", "GPU UUID");
    } else {
        let (rule, head) =
            ("-".repeat(77), format!("NVIDIA-SMI {DRIVER}    Driver Version: {DRIVER}    CUDA Version: 12.2"));
        println!("+{rule}+\n| {head:76}|\n|{rule}|\n|   0  {name:40} Off | 00000000:00:05.0 Off |   |\n+{rule}+");
    }
    Ok(0)
}
