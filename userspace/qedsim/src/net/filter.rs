// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The virtual port's choice of which frames qede gets.

use super::frame::{Link, ETHERNET_HEADER, VLAN_ID, VLAN_TAG};
use crate::formats::{l2::*, Mac};

pub(super) struct Filter {
    mtu: usize,
    active: bool,
    mode: RxMode,
    any_vlan: bool,
    pub strip_vlan: bool,
    pub macs: Vec<Mac>,
    vlans: Vec<u16>,
}

impl Filter {
    pub fn new(start: VportStart, mode: RxMode) -> Self {
        Self {
            mtu: start.mtu.into(),
            active: false,
            mode,
            any_vlan: false,
            strip_vlan: start.inner_vlan_removal_en != 0,
            macs: Vec::new(),
            vlans: Vec::new(),
        }
    }

    pub fn update(&mut self, update: VportUpdate, mode: RxMode) {
        for (wanted, setting, value) in [
            (
                update.update_rx_active_flg,
                &mut self.active,
                update.rx_active_flg,
            ),
            (
                update.update_accept_any_vlan_flg,
                &mut self.any_vlan,
                update.accept_any_vlan,
            ),
            (
                update.update_inner_vlan_removal_en_flg,
                &mut self.strip_vlan,
                update.inner_vlan_removal_en,
            ),
        ] {
            if wanted != 0 {
                *setting = value != 0;
            }
        }
        if update.update_rx_mode_flg != 0 {
            self.mode = mode;
        }
    }

    pub fn apply(&mut self, rule: FilterRule) -> Result<(), String> {
        fn edit<T: PartialEq>(list: &mut Vec<T>, action: FilterAction, item: T) {
            list.retain(|old| action != FilterAction::RemoveAll && *old != item);
            list.extend((action == FilterAction::Add).then_some(item));
        }
        let action = FilterAction::try_from(rule.action)?;
        let words = [rule.mac_msb, rule.mac_mid, rule.mac_lsb].map(u16::to_be_bytes);
        let mac = Mac(std::array::from_fn(|i| words.as_flattened()[i]));
        match FilterType::try_from(rule.r#type)? {
            FilterType::Mac => edit(&mut self.macs, action, mac),
            FilterType::Vlan => edit(&mut self.vlans, action, rule.vlan_id),
        }
        Ok(())
    }

    /// The multicast filter of the real port is a hash that lets other groups through too. This one
    /// lets all through.
    pub fn admits(&self, link: &Link, size: usize) -> bool {
        let mode = self.mode;
        let addressed = match link.destination {
            Mac([0xff, 0xff, 0xff, 0xff, 0xff, 0xff]) => mode.bcast_accept_all,
            Mac([first, ..]) if first & 1 != 0 => !mode.mcast_drop_all,
            _ if mode.ucast_drop_all => false,
            mac => mode.ucast_accept_all || mode.ucast_accept_unmatched || self.macs.contains(&mac),
        };
        let vlan = link.vlan.map_or(0, |tag| tag & VLAN_ID);
        let member = vlan == 0 || self.any_vlan || self.vlans.contains(&vlan);
        self.active && addressed && member && size <= self.mtu + ETHERNET_HEADER + VLAN_TAG
    }
}
