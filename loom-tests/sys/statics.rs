//! Statics that are new in each execution, and thread-locals that are each model thread's own.

use crate::model;
use std::ops::Deref;
use std::rc::Rc;

pub(crate) struct Global<T>(pub(crate) fn() -> T);

impl<T: 'static> Deref for Global<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let value = model::execution().globals.get_or_insert(self, self.0);
        // SAFETY: the execution keeps the value until its threads and its body have ended.
        unsafe { &*Rc::as_ptr(&value) }
    }
}

pub(crate) struct LocalKey<T>(pub(crate) fn() -> T);

impl<T: 'static> LocalKey<T> {
    pub(crate) fn with<R>(&'static self, visit: impl FnOnce(&T) -> R) -> R {
        visit(&model::this_thread().locals.get_or_insert(self, self.0))
    }
}

pub(crate) struct ExitHook(fn());

impl ExitHook {
    pub(crate) const fn new(run: fn()) -> Self {
        Self(run)
    }

    /// The platform may refuse, which is an explored choice.
    pub(crate) fn arm(&'static self) -> bool {
        let is_armed = !model::choose("is refused an exit hook");
        if is_armed {
            model::this_thread().exit_hooks.borrow_mut().push(self.0);
        }
        is_armed
    }
}
