/* fleetcore: an orchestrator that you link instead of run. MIT OR Apache-2.0.
 * Generated from src/ffi by `make header`. Do not edit.
 *
 * These rules hold everywhere. Each function ends its comment with a line in brackets that says
 * whether it blocks, which threads may call it, and what the caller then owns.
 *
 * Errors. A function returns a status, and writes its outputs only on FLEETCORE_STATUS_OK. On any
 * other status it writes an error to `*error`, unless `error` is NULL; free that with
 * fleetcore_error_free. A NULL where a value is needed, text that is not UTF-8, an unknown enum
 * value and a wrong struct size are FLEETCORE_STATUS_INVALID. Every *_free accepts NULL.
 *
 * Text is NUL-terminated UTF-8. The library copies what it keeps. In a record, text is empty
 * and not NULL when there is none, except for `json`. An id, index or time of 0 is none. Times are
 * nanoseconds since the Unix epoch. A NULL `job_namespace` is `default`.
 *
 * Structs start with their size, and later versions add members only at the end.
 *  - One that you fill: zero it, and set `size` to its sizeof. Zero and NULL members mean the
 *    default. In an array, the first element's `size` is the stride. If the struct has a `json`
 *    member and you set it, that document is read in place of the other members.
 *  - One that you are given is read-only. It and all that it points to live as long as the result,
 *    event, error or callback that it came with. Lists are arrays of pointers.
 * Enums keep their numbers, and later versions may add values. Each has a function *_word, which
 * gives the word that JSON and messages use.
 *
 * JSON. Each document has a JSON Schema, installed as share/fleetcore/NAME.schema.json beside this
 * header's `include` folder. NAME is what the comments call it, or else that of its argument or
 * struct: `config`, `machine-spec`, `allocation`. A listing is a `page` or a `name-page`, and a bulk
 * call's JSON an array of `item`s.
 *
 * Requests are the commands and queries. Each ends in `wait, result, error`. A command is atomic,
 * and answers once it is durable. The comment names the members of the result that the answer
 * fills; fleetcore_result_json has all of it. `result` may be NULL if you need no answer.
 *  - With a NULL `wait` a request blocks until it is answered or the engine shuts down. A
 *    fleetcore_wait adds a time-out and a cancel handle. A command that was cut short by either may
 *    still take effect.
 *  - With `wait->nonblocking` it returns FLEETCORE_STATUS_BUSY, or at once a pending result, which
 *    is your ticket. FLEETCORE_EVENT_KIND_COMPLETED then arrives on `wait->notify`, whose
 *    descriptor you can poll, and fleetcore_result_take fills the result in.
 *
 * Threads. "Any thread" means several at once, too. Nothing may be freed while a call uses it. With
 * no callback tables, none of your code runs on the library's threads. The library installs no
 * signal handler, raises no SIGPIPE, prints nothing, and lets no panic out.
 *
 * Callbacks come in tables: see fleetcore_ports. Those of a broker, runner, cluster, catalog or
 * vault may make requests, but may not wait for progress or events, advance the clock or shut down.
 * Those of a journal or logger may not call the engine at all. Either gets
 * FLEETCORE_STATUS_REENTRANT. No callback may throw or longjmp. To have them all run on one thread
 * of yours, see fleetcore_queue; to answer one later, fleetcore_call_defer.
 */
