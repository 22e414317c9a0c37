// SPDX-License-Identifier: GPL-2.0

//! Posting and polling for kernel clients, on the same [`hsi`] code that the provider runs for programs.
//!
//! A send goes through [`send::SendQueue::post`], which has `hsi` write its WQE, keeps it in the
//! queue's shadow ring and rings the doorbell. [`cq::KernelCq::poll`] has `hsi` read the CQE, find the
//! [`work_queue::WorkQueue`] at the other end of that shadow ring, and complete the request from it.

pub(crate) mod cq;
pub(crate) mod datagrams;
mod producer;
pub(crate) mod qp;
mod recv;
pub(crate) mod ring;
mod send;
pub(crate) mod srq;
mod work_queue;
