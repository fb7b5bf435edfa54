#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for line in input.split(|it| *it == b'\n').take(64) {
        fleetcore_fuzz::requests::request(line);
    }
});
