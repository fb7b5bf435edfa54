//! What crosses the boundary, and every check on it. The header spells these wrappers as plain C.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use std::mem::{MaybeUninit, needs_drop};

use bumpalo::Bump;

use crate::model::{Error, Result};

/// The most items in one array, which is the engine's limit on a batch.
const LONGEST_ARRAY: usize = 100_000;
/// A larger `size` is garbage, not a later version.
const LARGEST_STRUCT: usize = 4096;
/// The bytes that an arena starts with. An allocation's event usually fits.
const FIRST_CHUNK: usize = 768;

/// A `const T *`. One from C is null, or valid as the header says until the export returns, and is
/// not kept beyond that. One for C points into an [`Arena`], and Rust does not read it.
#[repr(transparent)]
pub(super) struct Ptr<T>(*const T);

/// A `const char *`.
pub(super) type Text = Ptr<c_char>;

/// A `T *` to write to.
pub(super) type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// A `bool` from C, which may hold any byte.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub(super) struct Bool(u8);

/// A `uintptr_t` of the host's.
pub(super) type Context = usize;

// SAFETY: it is only an address, and what it points to is never written.
unsafe impl<T> Send for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Ptr<T> {}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Default for Ptr<T> {
    fn default() -> Self {
        Self(std::ptr::null())
    }
}

impl Bool {
    pub(super) fn get(self) -> bool {
        self.0 != 0
    }
}

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

/// Refuses a null argument.
pub(super) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| Error::Invalid(format!("{name} is null")))
}

/// A struct that C fills, led by its size.
///
/// # Safety
/// It is `repr(C)`, starts with `size: usize`, and any bytes are a value of it.
pub(super) unsafe trait Versioned: Copy {
    const NAME: &str;
    /// Its size when it was first released.
    const OLDEST: usize;
}

/// Declares structs [`Versioned`], each with the last member of its first release. That name never
/// changes, and a later member must start beyond the padding after it.
macro_rules! versioned {
    ($($name:ident: $last:ident),* $(,)?) => {$(
        // SAFETY: these structs hold only integers, `Bool`s, `Ptr`s and nullable functions.
        unsafe impl $crate::ffi::pointer::Versioned for $name {
            const NAME: &str = stringify!($name);
            const OLDEST: usize = {
                assert!(std::mem::offset_of!($name, size) == 0);
                let size = $crate::ffi::pointer::size_of_member(|it: &$name| &it.$last);
                (std::mem::offset_of!($name, $last) + size).next_multiple_of(align_of::<$name>())
            };
        }
    )*};
}
pub(super) use versioned;

pub(super) const fn size_of_member<T, M>(_: fn(&T) -> &M) -> usize {
    size_of::<M>()
}

impl<T> Ptr<T> {
    pub(super) fn to(value: &T) -> Self {
        Self(value)
    }

    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The handle that this points to.
    pub(super) fn handle(&self) -> Option<&T> {
        // SAFETY: a handle from C is null or alive for the call.
        unsafe { self.0.as_ref() }
    }

    /// The `count` plain items that C gave with this pointer.
    pub(super) fn items(&self, count: usize, name: &str) -> Result<&[T]> {
        self.check_array(count, LONGEST_ARRAY, name)?;
        Ok(self.slice(count))
    }

    fn slice(&self, count: usize) -> &[T] {
        // SAFETY: C promises `count` items, and `check_array` has passed.
        if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.0, count) } }
    }

    fn check_array(self, count: usize, limit: usize, name: &str) -> Result<()> {
        if count > 0 && self.is_null() {
            Err(Error::Invalid(format!("{name} is null, with a count of {count}")))
        } else if count > 0 && !self.0.is_aligned() {
            Err(Error::Invalid(format!("{name} is not aligned")))
        } else if count > limit {
            Err(Error::Limit(format!("{name} may have at most {limit} items; got {count}")))
        } else {
            Ok(())
        }
    }
}

impl Ptr<u8> {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr())
    }

    pub(super) fn bytes(&self, length: usize, name: &str) -> Result<&[u8]> {
        self.check_array(length, i32::MAX as usize, name)?;
        Ok(self.slice(length))
    }
}

impl<T: Versioned> Ptr<T> {
    /// The bytes that the struct says it has. The pointer is not null.
    fn declared_bytes(&self) -> Result<&[MaybeUninit<u8>]> {
        // SAFETY: every version of the struct starts with its size.
        let size = unsafe { self.0.cast::<usize>().read_unaligned() };
        if size > LARGEST_STRUCT {
            return Err(Error::Invalid(format!("{}.size is {size}; set it to the struct's sizeof", T::NAME)));
        }
        // SAFETY: C promises `size` bytes, of which padding may be uninitialised.
        Ok(unsafe { std::slice::from_raw_parts(self.0.cast(), size) })
    }

    /// As many whole words of the struct as its size covers, whatever that is, and zeroes after.
    pub(super) fn copy_leniently(self) -> Option<T> {
        let declared = if self.is_null() { return None } else { self.declared_bytes().ok()? };
        let length = declared.len().min(size_of::<T>()) / size_of::<usize>() * size_of::<usize>();
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: both have `length` bytes, and any bytes are a `T`.
        unsafe {
            value.as_mut_ptr().cast::<MaybeUninit<u8>>().copy_from(declared.as_ptr(), length);
            Some(value.assume_init())
        }
    }

    /// A copy of the struct, of an older or newer version; none for null.
    pub(super) fn copy(self) -> Result<Option<T>> {
        if self.is_null() {
            return Ok(None);
        }
        let (declared, name) = (self.declared_bytes()?, T::NAME);
        let size = declared.len();
        if size < T::OLDEST || size % align_of::<T>() != 0 {
            return Err(Error::Invalid(format!("{name}.size is {size}; set it to the struct's sizeof")));
        }
        // SAFETY: the header has callers zero their structs.
        if declared.iter().skip(size_of::<T>()).any(|byte| unsafe { byte.assume_init() } != 0) {
            return Err(Error::Invalid(format!("{name} sets members that this library is too old to know")));
        }
        Ok(self.copy_leniently())
    }

    /// Copies of an array of structs, whose stride is the first one's size.
    pub(super) fn copies(self, count: usize, name: &str) -> Result<Vec<T>> {
        self.check_array(count, LONGEST_ARRAY, name)?;
        let stride = if count == 0 { 0 } else { self.declared_bytes()?.len() };
        let item = |index: usize| {
            let item = Self(self.0.wrapping_byte_add(index * stride));
            if item.declared_bytes()?.len() != stride {
                return Err(Error::Invalid(format!("{name}[{index}].size differs from {name}[0].size")));
            }
            required(item.copy()?, name)
        };
        (0..count).map(item).collect()
    }
}

impl Text {
    pub(super) const fn fixed(text: &'static CStr) -> Self {
        Self(text.as_ptr())
    }

    /// `text` ends in a NUL.
    pub(super) fn terminated(text: &'static str) -> Self {
        Self::fixed(CStr::from_bytes_until_nul(text.as_bytes()).unwrap_or_default())
    }

    /// Its bytes, whether or not they are UTF-8; none for null.
    pub(super) fn raw(&self) -> Option<&[u8]> {
        // SAFETY: text from C ends in a NUL.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub(super) fn optional(&self, name: &str) -> Result<Option<&str>> {
        let text = self.raw().map(str::from_utf8).transpose();
        text.map_err(|_| Error::Invalid(format!("{name} is not UTF-8")))
    }

    pub(super) fn get(&self, name: &str) -> Result<&str> {
        required(self.optional(name)?, name)
    }

    /// A copy, which is empty for null.
    pub(super) fn string(&self, name: &str) -> Result<String> {
        Ok(self.optional(name)?.unwrap_or_default().into())
    }
}

impl Ptr<Text> {
    /// For a bulk call, in which each text is refused by itself.
    pub(super) fn each_string(&self, count: usize, name: &str) -> Result<Vec<Result<String>>> {
        Ok(self.items(count, name)?.iter().map(|text| text.get(name).map(String::from)).collect())
    }

    pub(super) fn strings<C: FromIterator<String>>(&self, count: usize, name: &str) -> Result<C> {
        let item = |text: &Text| text.get(name).map(String::from);
        self.items(count, name)?.iter().map(item).collect()
    }
}

/// Owns what the structs given to C point to.
pub(super) struct Arena(Bump);

impl Default for Arena {
    fn default() -> Self {
        Self(Bump::with_capacity(FIRST_CHUNK))
    }
}

impl Arena {
    /// The items as an array. It is null if there are none.
    pub(super) fn array<T: 'static>(&self, items: impl IntoIterator<Item = T>) -> Ptr<T> {
        const { assert!(!needs_drop::<T>(), "an arena drops nothing") };
        let items = bumpalo::collections::Vec::from_iter_in(items, &self.0).into_bump_slice();
        if items.is_empty() { Ptr::default() } else { Ptr(items.as_ptr()) }
    }

    pub(super) fn alloc<T: 'static>(&self, value: T) -> Ptr<T> {
        const { assert!(!needs_drop::<T>(), "an arena drops nothing") };
        Ptr(self.0.alloc(value))
    }

    /// A copy, which is null if there are none.
    pub(super) fn bytes(&self, bytes: &[u8]) -> Ptr<u8> {
        if bytes.is_empty() { Ptr::default() } else { Ptr::of(self.0.alloc_slice_copy(bytes)) }
    }

    pub(super) fn text(&self, text: impl AsRef<str>) -> Text {
        if text.as_ref().is_empty() {
            return Text::fixed(c"");
        }
        let text = without_nul(text.as_ref());
        let copy = self.0.alloc_slice_fill_copy(text.len() + 1, 0);
        copy[..text.len()].copy_from_slice(text.as_bytes());
        Ptr(copy.as_ptr().cast())
    }

    pub(super) fn texts(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Ptr<Text> {
        self.array(texts.into_iter().map(|text| self.text(text)))
    }
}

/// A NUL, as a provider's message may have, becomes U+FFFD and cuts nothing short.
fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// Text for C.
pub(super) struct OwnedText(Vec<u8>);

impl OwnedText {
    pub(super) fn new(text: &str) -> Self {
        Self([without_nul(text).as_bytes(), &[0]].concat())
    }

    pub(super) fn text(&self) -> Text {
        Ptr(self.0.as_ptr().cast())
    }
}

/// A struct that C reads directly, and frees.
pub(super) trait Owned: Sized + 'static {
    /// What it needs besides.
    type Backing;

    /// The member that leads to the backing. It is null in a struct that is part of another.
    fn internal(&self) -> &Ptr<c_void>;
}

/// Hands `backing` to C, with the struct that `view` makes from its `internal` member.
pub(super) fn into_c<T: Owned>(backing: T::Backing, view: impl FnOnce(Ptr<c_void>) -> T) -> Box<T> {
    Box::new(view(Ptr(Box::into_raw(Box::new(backing)).cast_const().cast())))
}

/// What [`into_c`] was given.
pub(super) fn backing<T: Owned>(view: &T) -> Option<&T::Backing> {
    // SAFETY: only `into_c` sets the member, and C does not write to it.
    unsafe { view.internal().0.cast::<T::Backing>().as_ref() }
}

/// Undoes [`into_c`]. It leaves alone a struct that is part of another.
pub(super) fn free_from_c<T: Owned>(view: Ptr<T>) {
    let Some(internal) = view.handle().map(|view| *view.internal()).filter(|it| !it.is_null()) else {
        return;
    };
    // SAFETY: `into_c` boxed both, and C frees them once.
    unsafe {
        drop(Box::from_raw(internal.0.cast::<T::Backing>().cast_mut()));
        drop(Box::from_raw(view.0.cast_mut()));
    }
}

impl<T> From<*mut T> for Ptr<T> {
    fn from(pointer: *mut T) -> Self {
        Self(pointer)
    }
}
