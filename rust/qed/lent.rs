// SPDX-License-Identifier: GPL-2.0

//! Memory that firmware has been told about.

use crate::{domain::Domain, ops, Function, PdId, XrcdId};
use kernel::prelude::*;
use kernel_ext::leak::keep_forever;

/// Frees `M` when it is dropped, unless firmware may still be using it.
pub(crate) struct Lent<M> {
    memory: Option<M>,
    /// What the memory belongs to, for the message.
    object: &'static str,
    /// The domains through which the object can be used.
    domains: [Option<Domain>; 2],
    doubt: Option<Error>,
    function: Function,
}

impl<M> Lent<M> {
    pub(crate) fn new(function: &Function, object: &'static str, memory: M) -> Self {
        Self {
            memory: Some(memory),
            object,
            domains: [None; 2],
            doubt: None,
            function: function.clone(),
        }
    }

    pub(crate) fn in_domains(mut self, pd: Option<PdId>, xrcd: Option<XrcdId>) -> Self {
        self.domains = [pd.map(Into::into), xrcd.map(Into::into)];
        self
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
            for domain in self.domains.into_iter().flatten() {
                self.function.tainted().add(domain);
            }
            keep_forever(self.memory.take());
        }
    }
}
