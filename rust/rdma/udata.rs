// SPDX-License-Identifier: GPL-2.0

//! The driver's own part of a program's command.

use crate::{mmap, ucontext, Driver};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{error::to_result, prelude::*};

/// A request from a program's provider, and room for the response. Either can have any length.
///
/// # Invariants
///
/// The pointer is the `udata` of a command that the current task is running during `'a`.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::Udata;
/// fn echo(udata: Udata<'_>) -> Result {
///     let request: [u8; 8] = udata.request::<_, 8>(4)?;
///     udata.respond(request)
/// }
/// ```
pub struct Udata<'a>(NonNull<raw::ib_udata>, PhantomData<&'a ()>);

impl Udata<'_> {
    /// # Safety
    ///
    /// `udata` must be null, or meet the type invariant.
    pub(crate) unsafe fn from_raw(udata: *mut raw::ib_udata) -> Option<Self> {
        // INVARIANT: By the safety requirement.
        NonNull::new(udata).map(|udata| Self(udata, PhantomData))
    }

    /// Copies in the request, which must have at least `required` bytes.
    ///
    /// A shorter one than `N` is padded with zeros. The excess of a longer one must be zeros, or
    /// the error is `EOPNOTSUPP`.
    pub fn request<R: From<[u8; N]>, const N: usize>(&self, required: usize) -> Result<R> {
        let mut bytes = [0; N];
        let buffer = bytes.as_mut_ptr().cast();
        // SAFETY: The `udata` is valid by the type invariant, and `buffer` has `N` bytes.
        to_result(unsafe {
            raw::_ib_copy_validate_udata_in(self.0.as_ptr(), buffer, N, required)
        })?;
        Ok(bytes.into())
    }

    /// Copies out the response, cut or padded with zeros to the length that the program expects.
    pub fn respond<R, const N: usize>(self, response: R) -> Result
    where
        [u8; N]: From<R>,
    {
        let bytes = <[u8; N]>::from(response);
        // SAFETY: The `udata` is valid by the type invariant, and `bytes` has `N` bytes.
        to_result(unsafe { raw::_ib_respond_udata(self.0.as_ptr(), bytes.as_ptr().cast(), N) })
    }
}

/// The program that is creating an object. Kernel clients have none.
///
/// # Examples
///
/// ```
/// # use kernel::prelude::*;
/// # use rdma::{Caller, Driver};
/// fn tell_number<T: Driver>(caller: Option<Caller<'_, T>>, number: u32) -> Result {
///     caller.map_or(Ok(()), |caller| caller.udata.respond(number.to_ne_bytes()))
/// }
/// ```
pub struct Caller<'a, T: Driver> {
    /// Its context.
    pub context: &'a T::Context,
    /// What it may map.
    pub mappings: mmap::Table<'a, T>,
    /// Its request.
    pub udata: Udata<'a>,
}

impl<T: Driver> Caller<'_, T> {
    /// # Safety
    ///
    /// `udata` must be null, or that of a running create command on a device of `T`.
    pub(crate) unsafe fn from_raw(udata: *mut raw::ib_udata) -> Option<Self> {
        // SAFETY: By the safety requirement.
        let data = unsafe { Udata::from_raw(udata) }?;
        // SAFETY: A create command has a context, which the core keeps until the command ends.
        let (context, mappings) = unsafe { ucontext::parts(raw::qedr_rs_udata_context(udata)) };
        Some(Self {
            context,
            mappings,
            udata: data,
        })
    }
}
