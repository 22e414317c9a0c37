// SPDX-License-Identifier: GPL-2.0

//! iWARP's connection manager: listening, and starting the connections of QPs.

use crate::{
    device::{Device, Qedr},
    qp::Qp,
    table::Subscription,
};
use kernel::{prelude::*, sync::Arc};
use qed::iwarp::{self, Path, RequestId};
use rdma::iw::{self, Connection, Params, Route};

pub(crate) struct Listener {
    // Dropped in this order.
    _hardware: iwarp::Listener,
    _subscription: Subscription<iw::Listener>,
}

fn to_firmware<'a>(device: &Device, params: &Params<'a>) -> Result<iwarp::Params<'a>> {
    let depth = |field, value: u32| {
        device.check_limit("a connection", field, value, device.max_rd_atomic().into())?;
        Ok::<_, Error>(value as u8)
    };
    Ok(iwarp::Params {
        private_data: params.private_data,
        ird: depth("responder_resources", params.ird)?,
        ord: depth("initiator_depth", params.ord)?,
    })
}

#[vtable]
impl iw::Operations<Qedr> for Listener {
    fn listen(device: &Device, client: iw::Listener, _backlog: u32) -> Result<Self> {
        let (address, vlan_id) = (client.address(), client.vlan_id());
        let subscription = device
            .events
            .subscribe_listener(Arc::new(client, GFP_KERNEL)?)?;
        Ok(Self {
            _hardware: iwarp::Listener::new(&device.function, address, vlan_id)?,
            _subscription: subscription,
        })
    }

    fn connect(
        device: &Device,
        qp: &Qp,
        route: &Route,
        params: &Params<'_>,
        client: Connection,
    ) -> Result {
        let params = to_firmware(device, params)?;
        let path = Path {
            local: route.local,
            remote: route.remote,
            vlan_id: route.vlan_id,
            destination_mac: route.destination_mac,
        };
        qp.connect(device, client, |hardware| hardware.connect(&path, &params))
    }

    fn accept(
        device: &Device,
        qp: &Qp,
        request: usize,
        params: &Params<'_>,
        client: Connection,
    ) -> Result {
        let params = to_firmware(device, params)?;
        qp.connect(device, client, |hardware| {
            hardware.accept(RequestId(request), &params)
        })
    }

    fn reject(device: &Device, request: usize, private_data: &[u8]) -> Result {
        device.function.reject(RequestId(request), private_data)
    }
}
