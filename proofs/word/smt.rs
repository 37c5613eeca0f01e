//! Terms of SMT-LIB that can stand in for `u64` and `bool`.

use crate::word::Bits;
use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

/// A 64-bit vector. The text is leaked, because `Bits` must be Copy.
#[derive(Clone, Copy)]
pub struct Term(&'static str);

/// A truth value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fact(&'static str);

impl Term {
    pub fn unknown(name: &'static str) -> Self {
        println!("(declare-const {name} (_ BitVec 64))");
        Self(name)
    }

    pub fn is(self, value: u64) -> Fact {
        self.equals(value.into())
    }

    pub fn at_most(self, limit: u64) -> Fact {
        Fact(format!("(bvule {self} {})", Self::from(limit)).leak())
    }

    pub fn shifted_left(self, by: u32) -> Self {
        Self(format!("(bvshl {self} {})", Self::from(u64::from(by))).leak())
    }
}

impl Fact {
    pub fn unknown(name: &'static str) -> Self {
        println!("(declare-const {name} Bool)");
        Self(name)
    }

    pub fn implies(self, other: Self) -> Self {
        Self(format!("(=> {self} {other})").leak())
    }

    pub fn iff(self, other: Self) -> Self {
        Self(format!("(= {self} {other})").leak())
    }

    pub fn then_else(self, then: Term, otherwise: Term) -> Term {
        Term(format!("(ite {self} {then} {otherwise})").leak())
    }
}

impl Bits for Term {
    type Bool = Fact;

    fn plus(self, other: Self) -> Self {
        Self(format!("(bvadd {self} {other})").leak())
    }

    fn minus(self, other: Self) -> Self {
        Self(format!("(bvsub {self} {other})").leak())
    }

    fn shifted_down(self, places: u32) -> Self {
        Self(format!("(bvlshr {self} {})", Self::from(u64::from(places))).leak())
    }

    fn equals(self, other: Self) -> Fact {
        Fact(format!("(= {self} {other})").leak())
    }
}

impl From<u64> for Term {
    fn from(value: u64) -> Self {
        Self(format!("#x{value:016x}").leak())
    }
}

impl From<bool> for Fact {
    fn from(value: bool) -> Self {
        Self(if value { "true" } else { "false" })
    }
}

impl BitAnd for Term {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(format!("(bvand {self} {other})").leak())
    }
}

impl BitOr for Term {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(format!("(bvor {self} {other})").leak())
    }
}

impl BitAnd for Fact {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(format!("(and {self} {other})").leak())
    }
}

impl BitOr for Fact {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(format!("(or {self} {other})").leak())
    }
}

impl Not for Fact {
    type Output = Self;

    fn not(self) -> Self {
        Self(format!("(not {self})").leak())
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
