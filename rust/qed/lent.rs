// SPDX-License-Identifier: GPL-2.0

//! Memory that firmware has been told about.

use crate::{ops, Function};
use core::mem;
use kernel::prelude::*;

/// Frees `M` when it is dropped, unless firmware may still be using it.
pub(crate) struct Lent<M> {
    memory: Option<M>,
    /// What the memory belongs to, for the message.
    object: &'static str,
    doubt: Option<Error>,
    function: Function,
}

impl<M> Lent<M> {
    pub(crate) fn new(function: &Function, object: &'static str, memory: M) -> Self {
        Self {
            memory: Some(memory),
            object,
            doubt: None,
            function: function.clone(),
        }
    }

    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    /// Passes on the `result` of a command that hands over or uses the memory.
    pub(crate) fn after_command(&mut self, result: Result) -> Result {
        result.inspect_err(|&error| {
            if ops::timed_out(error) {
                self.doubt = Some(error);
            }
        })
    }

    /// Takes note of the `result` of the command that takes the memory back.
    pub(crate) fn after_destroy(&mut self, result: Result) {
        self.doubt = self.doubt.or(result.err());
    }

    pub(crate) fn in_doubt(&self) -> bool {
        self.doubt.is_some()
    }
}

impl<M> Drop for Lent<M> {
    fn drop(&mut self) {
        if let Some(error) = self.doubt {
            self.function.listener().unconfirmed(self.object, error);
            mem::forget(self.memory.take());
        }
    }
}
