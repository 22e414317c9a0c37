// SPDX-License-Identifier: GPL-2.0

//! Taking an adapter from qede, and following its network interface.

use crate::{device::Qedr, events::Events, removal::Watchdog, services::Services};
use kernel::{
    device,
    prelude::*,
    sync::{atomic::Relaxed, new_mutex, Arc, Mutex},
};
use qed::ll2::MacFilter;

pub(crate) struct Adapter {
    /// `None` once it is being removed.
    registration: Option<rdma::Registration<Qedr>>,
    device: Arc<Qedr>,
    /// Steers QP1's packets to this PCI function. For iWARP, qed has a filter of its own.
    filter: Pin<KBox<Mutex<Option<MacFilter>>>>,
}

impl Adapter {
    fn start(adapter: &mut qed::Adapter<'_>) -> Result<Self> {
        let services = Services::new(adapter.device())?;
        let events = Events::new(services.clone(), adapter.vectors())?;
        let function = adapter.start(events.clone())?;
        let filter =
            (!function.is_iwarp()).then(|| MacFilter::new(&function, function.netdev().address()));
        let filter = filter.transpose()?;
        let filter = KBox::pin_init(new_mutex!(filter), GFP_KERNEL)?;
        let device = Arc::new(Qedr::new(&function, services, events)?, GFP_KERNEL)?;
        let registration = rdma::Registration::new(function.device(), device.clone())?;
        Ok(Self {
            registration: Some(registration),
            device,
            filter,
        })
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        if self.device.function.is_recovering() {
            self.device.watchdog.await_clients();
        }
        Watchdog::during(&self.device.watchdog, || self.registration = None);
    }
}

impl qed::Driver for Adapter {
    const NAME: &'static CStr = c"qedr_rs";

    fn add(mut adapter: qed::Adapter<'_>) -> Result<Option<Self>> {
        let started = match Self::start(&mut adapter) {
            Err(error) if error == EPERM && adapter.is_iwarp() => {
                say!(
                    dev_err,
                    adapter.device(),
                    IWARP_DECLINED,
                    "iWARP needs devlink's iwarp_cmt on an adapter with two engines"
                );
                return Ok(None);
            }
            other => other?,
        };
        let protocol = started.device.protocol.name();
        let vectors = adapter.vectors();
        say!(
            dev_info,
            adapter.device(),
            ADAPTER_ADDED,
            "{protocol} is on, with {vectors} completion vectors"
        );
        Ok(Some(started))
    }

    fn failed(device: &device::Device, error: Error) {
        say!(
            dev_err,
            device,
            ADAPTER_FAILED,
            "RDMA could not be started: {error:?}"
        );
    }

    fn is_in_use(&self) -> bool {
        self.device.services.contexts.load(Relaxed) != 0 || self.device.events.has_qps()
    }

    fn stays_away(device: &device::Device) {
        say!(
            dev_warn,
            device,
            NOT_ADDED_AGAIN,
            "RDMA stays off after the recovery, since another adapter is in use; run 'modprobe -r qedr_rs; modprobe qedr_rs' when none is"
        );
    }

    fn notify(&self, change: qed::NetdevEvent) {
        let Some(registration) = &self.registration else {
            return;
        };
        let function = &self.device.function;
        match change {
            qed::NetdevEvent::Link => {
                registration.link_changed(function.device(), function.netdev())
            }
            qed::NetdevEvent::Address if function.is_iwarp() => {}
            // The core updates the GID table by itself.
            qed::NetdevEvent::Address => {
                let mut filter = self.filter.lock();
                *filter = None;
                match MacFilter::new(function, function.netdev().address()) {
                    Ok(new) => *filter = Some(new),
                    Err(error) => say!(
                        dev_err,
                        function.device(),
                        ADDRESS_FILTER_FAILED,
                        "no filter for the new address: {error:?}"
                    ),
                }
            }
        }
    }
}
