//! The machine's `/sys`, as files and links.

use super::{Model, cpu, hardware, memory, storage};

pub enum Item {
    File(String),
    Link(String),
}

#[derive(Default)]
struct Tree(Vec<(String, Item)>);

impl Tree {
    fn files(&mut self, directory: &str, files: &[(&str, &dyn std::fmt::Display)]) {
        self.0
            .extend(files.iter().map(|(name, text)| (format!("{directory}/{name}"), Item::File(format!("{text}\n")))));
    }

    /// Both are relative to `/sys`.
    fn link(&mut self, path: &str, target: &str) {
        self.0.push((path.into(), Item::Link("../".repeat(path.matches('/').count()) + target)));
    }
}

/// One of the pod's network interfaces, which netlink shows as they are.
pub struct Interface {
    pub name: String,
    pub address: String,
    pub mtu: String,
}

/// By paths that are relative to `/sys`. `units` are the services that run.
pub fn tree(model: &Model, interfaces: &[Interface], units: &[String], now: f64) -> Vec<(String, Item)> {
    let mut tree = Tree::default();
    processors(&mut tree, model, now);
    disk(&mut tree, model, now);
    for Interface { name, address, mtu } in interfaces {
        let (parent, kind, state) =
            if name == "lo" { ("virtual", 772, "unknown") } else { ("pci0000:00/0000:00:03.0/virtio0", 1, "up") };
        let directory = format!("devices/{parent}/net/{name}");
        tree.files(
            &directory,
            &[
                ("address", address),
                ("mtu", mtu),
                ("type", &kind),
                ("operstate", &state),
                ("carrier", &1),
                ("speed", &-1),
            ],
        );
        tree.link(&format!("class/net/{name}"), &directory);
    }
    for device in hardware::pci(model) {
        let (directory, hex) = (format!("devices/pci0000:00/0000:{}", device.slot), |id: u16| format!("{id:#06x}"));
        let class = hex(device.class.0) + "00";
        tree.files(&directory, &[("vendor", &hex(device.id.0)), ("device", &hex(device.id.1)), ("class", &class)]);
        tree.link(&format!("bus/pci/devices/0000:{}", device.slot), &directory);
    }
    hardware::firmware(model).iter().for_each(|fact| tree.files("devices/virtual/dmi/id", &[(fact.file, &fact.value)]));
    tree.link("class/dmi/id", "devices/virtual/dmi/id");
    tree.files(
        "kernel/mm/transparent_hugepage",
        &[("enabled", &"[always] madvise never"), ("hpage_pmd_size", &2_097_152)],
    );
    tree.files("kernel/mm/hugepages/hugepages-2048kB", &[("nr_hugepages", &0), ("free_hugepages", &0)]);
    tree.files("power", &[("state", &"freeze mem disk")]);
    tree.files("firmware/acpi", &[("pm_profile", &0)]);
    tree.files("module/printk/parameters", &[("time", &"Y")]);
    let controllers = "cpuset cpu io memory hugetlb pids rdma misc";
    tree.files(
        "fs/cgroup",
        &[
            ("cgroup.controllers", &controllers),
            ("cgroup.subtree_control", &"cpu memory pids"),
            ("cpuset.cpus.effective", &cpu::list(0..model.given.cpus)),
        ],
    );
    let groups = ["init.scope", "system.slice", "user.slice"].map(String::from);
    for group in groups.into_iter().chain(units.iter().map(|unit| format!("system.slice/{unit}.service"))) {
        tree.files(&format!("fs/cgroup/{group}"), &[("memory.max", &"max"), ("cpu.max", &"max 100000")]);
    }
    tree.0
}

fn processors(tree: &mut Tree, model: &Model, now: f64) {
    let (count, all) = (model.given.cpus, Vec::from_iter(0..model.given.cpus));
    let (list, mask) = (cpu::list(0..count), cpu::mask(&all, count));
    tree.files(
        "devices/system/cpu",
        &[("online", &list), ("possible", &list), ("present", &list), ("offline", &""), ("kernel_max", &8191)],
    );
    for cpu in 0..count {
        let (directory, own) = (format!("devices/system/cpu/cpu{cpu}"), cpu::mask(&[cpu], count));
        tree.files(
            &format!("{directory}/topology"),
            &[
                ("core_id", &cpu),
                ("physical_package_id", &0),
                ("thread_siblings", &own),
                ("thread_siblings_list", &cpu),
                ("core_siblings", &mask),
                ("core_siblings_list", &list),
            ],
        );
        tree.link(&format!("{directory}/node0"), "devices/system/node/node0");
    }
    let meminfo =
        Vec::from_iter(memory::meminfo(model, now).lines().take(2).map(|it| format!("Node 0 {it}"))).join("\n");
    tree.files("devices/system/node", &[("online", &0), ("possible", &0)]);
    tree.files(
        "devices/system/node/node0",
        &[("cpulist", &list), ("cpumap", &mask), ("meminfo", &meminfo), ("distance", &10)],
    );
}

fn disk(tree: &mut Tree, model: &Model, now: f64) {
    let device = "devices/pci0000:00/0000:00:04.0/virtio1/host2/target2:0:0/2:0:0:0";
    let (whole, part, stat) =
        (format!("{device}/block/sda"), format!("{device}/block/sda/sda1"), storage::traffic(model, now));
    tree.files(device, &[("vendor", &"QEMU    "), ("model", &"QEMU HARDDISK   "), ("type", &0)]);
    tree.files(
        &whole,
        &[
            ("size", &storage::sectors(model)),
            ("dev", &"8:0"),
            ("removable", &0),
            ("ro", &0),
            ("stat", &stat),
            ("queue/rotational", &0),
            ("queue/logical_block_size", &512),
        ],
    );
    tree.files(
        &part,
        &[
            ("size", &storage::partition_sectors(model)),
            ("dev", &"8:1"),
            ("partition", &1),
            ("start", &2048),
            ("ro", &0),
            ("stat", &stat),
        ],
    );
    tree.link(&format!("{whole}/device"), device);
    ["block/sda", "class/block/sda", "dev/block/8:0"].iter().for_each(|path| tree.link(path, &whole));
    ["class/block/sda1", "dev/block/8:1"].iter().for_each(|path| tree.link(path, &part));
}
