// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The FastLinQ PCI functions, as sysfs shows them.

use crate::host::{list, read};
use std::{
    net::{IpAddr, Ipv6Addr},
    path::{Path, PathBuf},
};

const PCI: &str = "/sys/bus/pci/devices";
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

    pub(crate) fn driver(&self) -> Option<String> {
        let link = Path::new(PCI)
            .join(&self.address)
            .join("driver")
            .read_link()
            .ok()?;
        Some(link.file_name()?.to_str()?.into())
    }
}

pub(crate) struct RdmaDevice {
    pub(crate) name: String,
    path: PathBuf,
}

impl RdmaDevice {
    pub(crate) fn attribute(&self, name: &str) -> String {
        read(self.path.join(name))
    }

    /// The index and the address of a GID that an IP address has given. Every port has link-local
    /// ones, which rdma_cm cannot route to.
    pub(crate) fn gid(&self) -> Option<(u8, IpAddr)> {
        (0..=u8::MAX).find_map(|index| {
            let gid: Ipv6Addr = self
                .attribute(&format!("ports/1/gids/{index}"))
                .parse()
                .ok()?;
            let is_v2 = || {
                self.attribute(&format!("ports/1/gid_attrs/types/{index}"))
                    .ends_with("v2")
            };
            (!gid.is_unspecified() && !gid.is_unicast_link_local() && is_v2())
                .then(|| (index, gid.to_canonical()))
        })
    }
}
