// ticktacktoe for C++17: a gate for the buffers of a GPU memory allocator. MIT OR Apache-2.0.
//
// These are thin wrappers of the calls in ticktacktoe.h, which has their whole contract.
//
// - A refusal that a right program can meet, such as busy, timed out or retired, is a value: false,
//   an empty guard or an empty ttt::result.
// - A mistake or a passed limit throws ttt::error. Without exceptions it prints why, and aborts.
// - A release never throws. One that is seen to be wrong prints why, and aborts.
#ifndef TICKTACKTOE_HPP
#define TICKTACKTOE_HPP

#include "ticktacktoe/gate.hpp"
#include "ticktacktoe/table.hpp"

#endif
