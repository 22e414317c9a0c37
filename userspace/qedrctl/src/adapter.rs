// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The FastLinQ PCI functions, as sysfs shows them.

use crate::host::{self, list, read};
use std::{
    net::{IpAddr, Ipv6Addr},
    path::{Path, PathBuf},
};

const PCI: &str = "/sys/bus/pci/devices";
const NET: &str = "/sys/class/net";
const VENDOR: &str = "0x1077";
/// qede's physical functions. Virtual ones have no RDMA.
const DEVICES: [&str; 7] = [
    "0x1634", "0x1636", "0x1644", "0x1654", "0x1656", "0x1666", "0x8070",
];

pub(crate) struct Adapter {
    /// On the PCI bus.
    pub(crate) address: String,
    pub(crate) interface: Option<String>,
    pub(crate) rdma: Option<RdmaDevice>,
}

impl Adapter {
    /// Those that have `name` as their PCI address, interface or RDMA device, or else all.
    pub(crate) fn find(name: Option<&str>) -> Vec<Self> {
        let is_named = |adapter: &Self| {
            let rdma = adapter.rdma.as_ref().map(|device| &*device.name);
            let names = [
                Some(&*adapter.address),
                adapter.address.strip_prefix("0000:"),
                adapter.interface.as_deref(),
                rdma,
            ];
            name.is_none() || names.contains(&name)
        };
        list(PCI)
            .into_iter()
            .filter_map(Self::at)
            .filter(is_named)
            .collect()
    }

    fn at(address: String) -> Option<Self> {
        let path = Path::new(PCI).join(&address);
        let is_ours =
            read(path.join("vendor")) == VENDOR && DEVICES.contains(&&*read(path.join("device")));
        let child = |class| list(path.join(class)).into_iter().next();
        is_ours.then(|| Self {
            address,
            interface: child("net"),
            rdma: child("infiniband").map(|name| RdmaDevice {
                path: path.join("infiniband").join(&name),
                name,
            }),
        })
    }

    pub(crate) fn attribute(&self, name: &str) -> String {
        read(Path::new(PCI).join(&self.address).join(name))
    }

    /// sysfs hides the devices of other network namespaces, but not the directory that holds them.
    fn hides(&self, class: &str) -> bool {
        let directory = Path::new(PCI).join(&self.address).join(class);
        directory.exists() && list(directory).is_empty()
    }

    /// Whether it is another network namespace's to use. One whose interface is there can still
    /// serve this one, through a VLAN.
    pub(crate) fn is_elsewhere(&self) -> bool {
        let has_gid = || self.rdma.as_ref().and_then(RdmaDevice::gid).is_some();
        self.hides("infiniband") || (self.hides("net") && !has_gid())
    }

    /// The bond in which another port is the active one. The RDMA core gives the bond's GIDs to
    /// that port alone. Modes such as 802.3ad have no such port, and there all get them.
    pub(crate) fn standby_in(&self) -> Option<Bond> {
        let interface = self.interface.as_ref()?;
        let master = Path::new(NET).join(interface).join("master");
        let active = read(master.join("bonding/active_slave"));
        let name = master.read_link().ok()?.file_name()?.to_str()?.into();
        (!active.is_empty() && active != *interface).then_some(Bond { name, active })
    }

    pub(crate) fn driver(&self) -> Option<String> {
        let link = Path::new(PCI)
            .join(&self.address)
            .join("driver")
            .read_link()
            .ok()?;
        Some(link.file_name()?.to_str()?.into())
    }
}

pub(crate) struct Bond {
    pub(crate) name: String,
    /// The interface of its active port.
    pub(crate) active: String,
}

/// An IP address of an interface, or of one that is stacked on it.
pub(crate) fn address_of(interface: &str) -> Option<IpAddr> {
    // An IPv4 address may have a label, as in `bond0:1`.
    let is_own = |(label, _): &(String, _)| label.split(':').next() == Some(interface);
    let own = host::addresses().into_iter().find(is_own);
    own.map(|(_, address)| address).or_else(|| {
        list(Path::new(NET).join(interface))
            .iter()
            .filter_map(|name| name.strip_prefix("upper_"))
            .find_map(address_of)
    })
}

pub(crate) struct RdmaDevice {
    pub(crate) name: String,
    path: PathBuf,
}

impl RdmaDevice {
    pub(crate) fn attribute(&self, name: &str) -> String {
        read(self.path.join(name))
    }

    pub(crate) fn is_iwarp(&self) -> bool {
        self.attribute("node_type").ends_with("RNIC")
    }

    /// The index and the address of a GID that an IP address of this network namespace has given. An
    /// iWARP port has one GID for all its addresses.
    pub(crate) fn gid(&self) -> Option<(u8, IpAddr)> {
        if self.is_iwarp() {
            let interface = list(self.path.join("device/net")).into_iter().next()?;
            return Some((0, address_of(&interface)?));
        }
        let addresses = host::addresses();
        (0..=u8::MAX).find_map(|index| {
            let gid: Ipv6Addr = self
                .attribute(&format!("ports/1/gids/{index}"))
                .parse()
                .ok()?;
            let is_v2 = || {
                self.attribute(&format!("ports/1/gid_attrs/types/{index}"))
                    .ends_with("v2")
            };
            let address = gid.to_canonical();
            (addresses.iter().any(|(_, own)| *own == address) && is_v2())
                .then_some((index, address))
        })
    }
}
