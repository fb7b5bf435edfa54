//! Generates the C header into `OUT_DIR`, from where `make header` copies it to `include/`, and compiles the
//! keeper that the local provider carries.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "ffi")]
    header::generate()?;
    #[cfg(feature = "local")]
    compile_keeper()?;
    Ok(())
}

/// Cargo cannot make a library depend on a program, so this calls the compiler itself.
#[cfg(feature = "local")]
fn compile_keeper() -> std::io::Result<()> {
    let cargo = |name| std::env::var(name).unwrap_or_default();
    if cargo("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=src/os/keeper/program");
    println!("cargo::rerun-if-changed=src/os/keeper/engine.rs");
    println!("cargo::rerun-if-changed=src/os/keeper/protocol.rs");
    let is_static = cargo("CARGO_CFG_TARGET_FEATURE").split(',').any(|feature| feature == "crt-static");
    let mut rustc = std::process::Command::new(cargo("RUSTC"));
    rustc.args(["src/os/keeper/program/main.rs", "--edition=2024", "--crate-name=keeper"]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Cstrip=symbols", "--target", &cargo("TARGET")]);
    rustc.args(is_static.then_some("-Ctarget-feature=+crt-static"));
    rustc.args(std::env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(link_flags(&cargo("CARGO_ENCODED_RUSTFLAGS")));
    let status = rustc.arg("-o").arg(format!("{}/fleetcore-keeper", cargo("OUT_DIR"))).status()?;
    status.success().then_some(()).ok_or_else(|| std::io::Error::other("cannot compile the keeper"))
}

/// Those of the user's `RUSTFLAGS` that say how to link for the target. Others, such as a fuzzer's or a
/// profiler's, would have the keeper need a runtime that it lacks.
#[cfg(feature = "local")]
fn link_flags(encoded: &str) -> Vec<String> {
    const WANTED: [&str; 6] =
        ["-Clink-arg", "-Clink-self-contained", "-Clinker-flavor", "-Clinker=", "-L", "--sysroot"];
    let mut words = encoded.split('\x1f');
    let flags = std::iter::from_fn(|| {
        Some(match words.next()? {
            short @ ("-C" | "-L") => format!("{short}{}", words.next()?),
            "--sysroot" => format!("--sysroot={}", words.next()?),
            whole => whole.into(),
        })
    });
    flags.filter(|flag| WANTED.iter().any(|start| flag.starts_with(start))).collect()
}

#[cfg(feature = "ffi")]
mod header {
    use std::collections::HashMap;
    use std::path::PathBuf;
    use std::{env, fs, io};

    use cbindgen::Bindings;
    use cbindgen::ir::{ItemContainer, Path, Type};

    pub(super) fn generate() -> io::Result<()> {
        println!("cargo::rerun-if-changed=cbindgen.toml");
        println!("cargo::rerun-if-changed=src/ffi");
        let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
        let mut config = cbindgen::Config::from_file("cbindgen.toml").map_err(io::Error::other)?;
        config.header = Some(fs::read_to_string("src/ffi/preamble.h")?.trim_end().into());
        config.after_includes = Some(version_macros());
        let builder = cbindgen::Builder::new().with_config(config).with_src("src/ffi/mod.rs");
        let mut bindings = builder.generate().map_err(io::Error::other)?;
        inline_typedefs(&mut bindings);
        bindings.write_to_file(out.join("fleetcore.h"));
        Ok(())
    }

    fn version_macros() -> String {
        format!(
            "\n/* The version of this header, and the same as major * 1000000 + minor * 1000 + patch. */\n\
             #define FLEETCORE_VERSION \"{}\"\n#define FLEETCORE_VERSION_NUMBER {}",
            env!("CARGO_PKG_VERSION"),
            [
                env!("CARGO_PKG_VERSION_MAJOR"),
                env!("CARGO_PKG_VERSION_MINOR"),
                env!("CARGO_PKG_VERSION_PATCH")
            ]
            .iter()
            .fold(0, |number, part| number * 1000 + part.parse::<u32>().expect("a number")),
        )
    }

    /// cbindgen makes a typedef of each alias and transparent struct, such as `Ptr_fleetcore_wait` for
    /// `Ptr<fleetcore_wait>`, and has no setting against it. This writes each out where it is used.
    fn inline_typedefs(bindings: &mut Bindings) {
        let mut typedefs = HashMap::new();
        for item in std::mem::take(&mut bindings.items) {
            let typedef = match &item {
                ItemContainer::Typedef(alias) => Some(alias.clone()),
                ItemContainer::Struct(wrapper) => wrapper.as_typedef(),
                _ => None,
            };
            match typedef {
                Some(typedef) => _ = typedefs.insert(typedef.path, typedef.aliased),
                None => bindings.items.push(item),
            }
        }
        for item in &mut bindings.items {
            if let ItemContainer::Struct(record) = item {
                for field in &mut record.fields {
                    inline(&mut field.ty, &typedefs);
                }
            }
        }
        for function in &mut bindings.functions {
            inline(&mut function.ret, &typedefs);
            for argument in &mut function.args {
                inline(&mut argument.ty, &typedefs);
            }
        }
    }

    fn inline(ty: &mut Type, typedefs: &HashMap<Path, Type>) {
        match ty {
            Type::Path(name) => {
                if let Some(aliased) = typedefs.get(name.path()) {
                    *ty = aliased.clone();
                    inline(ty, typedefs);
                }
            }
            Type::Ptr { ty, .. } | Type::Array(ty, _) => inline(ty, typedefs),
            Type::FuncPtr { ret, args, .. } => {
                inline(ret, typedefs);
                for (_, argument) in args {
                    inline(argument, typedefs);
                }
            }
            Type::Primitive(_) => {}
        }
    }
}
