//! The virtual machine's devices and firmware.

use super::Model;

pub struct Device {
    pub slot: &'static str,
    pub class: (u16, &'static str),
    /// The vendor's number, and the device's.
    pub id: (u16, u16),
    pub name: String,
    pub driver: &'static str,
}

pub fn pci(model: &Model) -> Vec<Device> {
    let device = |slot, class, id, name: &str, driver| Device { slot, class, id, name: name.into(), driver };
    #[rustfmt::skip]
    let mut devices = vec![
        device("00:00.0", (0x0600, "Host bridge"), (0x8086, 0x1237), "Intel Corporation 440FX - 82441FX PMC [Natoma]", ""),
        device("00:01.0", (0x0601, "ISA bridge"), (0x8086, 0x7000), "Intel Corporation 82371SB PIIX3 ISA [Natoma/Triton II]", ""),
        device("00:01.1", (0x0101, "IDE interface"), (0x8086, 0x7010), "Intel Corporation 82371SB PIIX3 IDE [Natoma/Triton II]", "ata_piix"),
        device("00:01.3", (0x0680, "Bridge"), (0x8086, 0x7113), "Intel Corporation 82371AB/EB/MB PIIX4 ACPI", "piix4_smbus"),
        device("00:02.0", (0x0300, "VGA compatible controller"), (0x1013, 0x00b8), "Cirrus Logic GD 5446", "cirrus"),
        device("00:03.0", (0x0200, "Ethernet controller"), (0x1af4, 0x1000), "Red Hat, Inc. Virtio network device", "virtio-pci"),
        device("00:04.0", (0x0100, "SCSI storage controller"), (0x1af4, 0x1004), "Red Hat, Inc. Virtio SCSI", "virtio-pci"),
    ];
    devices.extend(model.given.gpu.as_deref().map(|name| match nvidia(model) {
        Some(_) => device("00:05.0", (0x0302, "3D controller"), (0x10de, 0x2236), name, "nvidia"),
        None => device("00:05.0", (0x0300, "VGA compatible controller"), (0x1002, 0x73a3), name, "amdgpu"),
    }));
    devices
}

/// The card's name as its driver gives it, if it is NVIDIA's.
pub fn nvidia(model: &Model) -> Option<String> {
    let name = model
        .given
        .gpu
        .as_deref()
        .filter(|name| !["AMD", "ATI", "Radeon", "Intel"].iter().any(|it| name.contains(it)))?;
    let product = name.rsplit_once('[').and_then(|(_, rest)| rest.split(']').next());
    Some(product.map_or(name.into(), |product| format!("NVIDIA {product}")))
}

/// One string of the firmware's tables.
pub struct Fact {
    pub section: &'static str,
    pub label: &'static str,
    /// For `dmidecode -s`.
    pub keyword: &'static str,
    /// In `/sys/class/dmi/id`.
    pub file: &'static str,
    pub value: String,
}

pub fn firmware(model: &Model) -> Vec<Fact> {
    let fact = |section, label, keyword, file, value: &str| Fact { section, label, keyword, file, value: value.into() };
    vec![
        fact("BIOS", "Vendor", "bios-vendor", "bios_vendor", "SeaBIOS"),
        fact("BIOS", "Version", "bios-version", "bios_version", "1.16.2-1"),
        fact("BIOS", "Release Date", "bios-release-date", "bios_date", "04/01/2014"),
        fact("System", "Manufacturer", "system-manufacturer", "sys_vendor", "QEMU"),
        fact("System", "Product Name", "system-product-name", "product_name", "Standard PC (i440FX + PIIX, 1996)"),
        fact("System", "Version", "system-version", "product_version", "pc-i440fx-7.2"),
        fact("System", "Serial Number", "system-serial-number", "product_serial", "Not Specified"),
        fact("System", "UUID", "system-uuid", "product_uuid", &model.uuid("machine").to_string()),
        fact("Chassis", "Manufacturer", "chassis-manufacturer", "chassis_vendor", "QEMU"),
        fact("Chassis", "Version", "chassis-version", "chassis_version", "pc-i440fx-7.2"),
    ]
}
