#![no_main]

use std::sync::LazyLock;

use fleetcore_fuzz::templates::Renderer;

static RENDERER: LazyLock<Renderer> = LazyLock::new(Renderer::start);

libfuzzer_sys::fuzz_target!(|source: &str| {
    RENDERER.holds(source);
});
