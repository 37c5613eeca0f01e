// What a plug-in gives its host: the library's calls, as that plug-in has linked them.
#ifndef TICKTACKTOE_TESTS_MODULE_H
#define TICKTACKTOE_TESTS_MODULE_H

#include <ticktacktoe.h>

struct module {
    ttt_status (*tick_for)(ttt_gate *, uint64_t);
    ttt_status (*tack)(ttt_gate *);
    ttt_status (*exclusive_for)(ttt_gate *, uint64_t);
    ttt_status (*release_exclusive)(ttt_gate *);
    ttt_status (*try_toe)(ttt_gate *);
    ttt_status (*release_toe)(ttt_gate *);
    ttt_status (*waiting_ticks)(const ttt_gate *, size_t *);
    const char *(*status_message)(int);
};

#endif
