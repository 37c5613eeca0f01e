#include "module.h"

const struct module module = {
    ttt_tick_for, ttt_tack,        ttt_exclusive_for, ttt_release_exclusive,
    ttt_try_toe,  ttt_release_toe, ttt_waiting_ticks, ttt_status_message,
};
