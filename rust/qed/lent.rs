// SPDX-License-Identifier: GPL-2.0

//! Memory that firmware has been told about.

use crate::{ops, taint::Base, Function};
use kernel::prelude::*;
use kernel_ext::leak::keep_forever;

/// Frees `M` when it is dropped, unless firmware may still be using it.
pub(crate) struct Lent<M> {
    memory: Option<M>,
    /// What the memory belongs to, for the message.
    object: &'static str,
    /// What is tainted if the object ends in doubt.
    bases: [Option<Base>; 4],
    doubt: Option<Error>,
    function: Function,
}

impl<M> Lent<M> {
    pub(crate) fn new(function: &Function, object: &'static str, memory: M) -> Self {
        Self {
            memory: Some(memory),
            object,
            bases: [None; 4],
            doubt: None,
            function: function.clone(),
        }
    }

    pub(crate) fn standing_on(mut self, bases: [Option<Base>; 4]) -> Self {
        self.bases = bases;
        self
    }

    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    /// Passes on the `result` of a command that hands over or uses the memory.
    pub(crate) fn after_command<T>(&mut self, result: Result<T>) -> Result<T> {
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

    /// Whether the object, whose number is `id`, must stay because one in doubt stands on it. Its
    /// memory then stays too.
    pub(crate) fn must_stay(&mut self, id: impl Into<Base>) -> bool {
        let tainted = self.function.tainted().has(id);
        self.doubt = self.doubt.or(tainted.then_some(EBUSY));
        tainted
    }

    pub(crate) fn in_doubt(&self) -> bool {
        self.doubt.is_some()
    }
}

impl<M> Drop for Lent<M> {
    fn drop(&mut self) {
        if let Some(error) = self.doubt {
            self.function.listener().unconfirmed(self.object, error);
            for base in self.bases.into_iter().flatten() {
                self.function.tainted().add(base);
            }
            keep_forever(self.memory.take());
        }
    }
}
