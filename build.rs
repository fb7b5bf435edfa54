//! Generates the C header into `OUT_DIR`. `make header` copies it to `include/`.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "ffi")]
    header::generate()?;
    Ok(())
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
