// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Kernel commands: the core's part of a request or a response, followed by the driver's.

use core::ffi::c_int;

use crate::error::{check, require};
use crate::{Errno, Result};

#[repr(C)]
struct Message<Core, const N: usize> {
    core: Core,
    driver: [u8; N],
}

/// Calls `issue` with a request and a response, each with its size, and returns the driver's part
/// of the response.
pub(crate) fn exchange<Request: Default, Response: Default, const N: usize, const M: usize>(
    driver: [u8; N],
    issue: impl FnOnce(*mut Request, usize, *mut Response, usize) -> c_int,
) -> Result<[u8; M]> {
    let mut request = Message {
        core: Request::default(),
        driver,
    };
    let mut response = Message {
        core: Response::default(),
        driver: [0; M],
    };
    let sizes = (size_of::<Request>() + N, size_of::<Response>() + M);
    check(issue(
        (&raw mut request).cast(),
        sizes.0,
        (&raw mut response).cast(),
        sizes.1,
    ))?;
    Ok(response.driver)
}

/// As [`exchange`], for a command that has no driver's part.
pub(crate) fn plain<Request: Default, Response: Default>(
    issue: impl FnOnce(*mut Request, usize, *mut Response, usize) -> c_int,
) -> Result {
    exchange([], issue).map(|[]| ())
}

/// Whether a provider has had the kernel create the object that it was asked for.
#[derive(Default)]
pub(crate) struct Creation {
    done: bool,
}

impl Creation {
    /// As [`exchange`], but only until it has succeeded once.
    pub(crate) fn execute<
        Request: Default,
        Response: Default,
        const N: usize,
        const M: usize,
        R: From<[u8; M]>,
    >(
        &mut self,
        request: impl Into<[u8; N]>,
        issue: impl FnOnce(*mut Request, usize, *mut Response, usize) -> c_int,
    ) -> Result<R> {
        require(!self.done, Errno::INVALID)?;
        let response = exchange(request.into(), issue)?;
        self.done = true;
        Ok(response.into())
    }

    /// Passes on the provider's result. If that is a failure, `undo` destroys the kernel's object.
    pub(crate) fn complete<T>(&self, result: Result<T>, undo: impl FnOnce() -> c_int) -> Result<T> {
        if self.done && result.is_err() {
            // If this fails too, the kernel destroys the object with the context.
            undo();
        }
        result.and_then(|value| require(self.done, Errno::INVALID).map(|()| value))
    }
}
