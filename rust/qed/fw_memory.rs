// SPDX-License-Identifier: GPL-2.0

//! Memory that firmware has been given the address of.

use crate::{function::Function, leaked_ids::ObjectId, quirks};
use kernel::prelude::*;
use kernel_ext::leak::keep_forever;

/// The PD, XRCD, CQs and SRQ that a firmware object refers to.
pub(crate) type Parents = [Option<ObjectId>; 4];

/// The memory of a firmware object. Dropping it frees `M`, unless firmware may still be using it.
/// Then `M` is leaked, and so are the object's parents.
pub(crate) struct FwMemory<M> {
    memory: Option<M>,
    /// What the memory belongs to, for the message.
    object: &'static str,
    parents: Parents,
    /// Why the memory must be leaked, if it must.
    leak_cause: Option<Error>,
    function: Function,
}

impl<M> FwMemory<M> {
    pub(crate) fn new(function: &Function, object: &'static str, memory: M) -> Self {
        Self {
            memory: Some(memory),
            object,
            parents: [None; 4],
            leak_cause: None,
            function: function.clone(),
        }
    }

    pub(crate) fn with_parents(mut self, parents: Parents) -> Self {
        self.parents = parents;
        self
    }

    /// Firmware has confirmed the object's end, and is to get it again, perhaps with other `memory`.
    pub(crate) fn reuse(&mut self, memory: Option<M>, parents: Parents) {
        self.memory = memory.or(self.memory.take());
        self.parents = parents;
    }

    pub(crate) fn function(&self) -> &Function {
        &self.function
    }

    pub(crate) fn memory(&self) -> Option<&M> {
        self.memory.as_ref()
    }

    /// Passes on the `result` of a ramrod that creates or modifies the object. After a timeout
    /// nobody knows what firmware has done, so the memory will be leaked.
    pub(crate) fn leak_on_timeout<T>(&mut self, result: Result<T>) -> Result<T> {
        result.inspect_err(|&error| {
            if quirks::timed_out(error) {
                self.leak_cause = Some(error);
            }
        })
    }

    /// Takes the `result` of the ramrod that destroys the object.
    pub(crate) fn leak_on_error(&mut self, result: Result) {
        self.leak_cause = self.leak_cause.or(result.err());
    }

    /// Whether a leaked object refers to this one, whose id is `id`. If so, this one must not be
    /// destroyed, and its memory will be leaked too.
    pub(crate) fn leak_if_referenced(&mut self, id: impl Into<ObjectId>) -> bool {
        let referenced = self.function.leaked_ids().contains(id);
        self.leak_cause = self.leak_cause.or(referenced.then_some(EBUSY));
        referenced
    }

    pub(crate) fn will_leak(&self) -> bool {
        self.leak_cause.is_some()
    }
}

impl<M> Drop for FwMemory<M> {
    fn drop(&mut self) {
        if let Some(error) = self.leak_cause {
            self.function.listener().leaked(self.object, error);
            for parent in self.parents.into_iter().flatten() {
                self.function.leaked_ids().insert(parent);
            }
            keep_forever(self.memory.take());
        }
    }
}
