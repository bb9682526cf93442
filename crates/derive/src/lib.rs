//! The derive macros for `fpgart::Pod` and `fpgart::Zeroable`.
//!
//! The traits are bytemuck's. Its own macros name the crate `bytemuck` in the code that they write,
//! so they fail in a program that depends only on fpgart.

use proc_macro::TokenStream;
use proc_macro2::{TokenStream as Tokens, TokenTree};
use quote::quote;
use syn::{Data, DeriveInput, Error, Type, parse_macro_input, parse_quote};

/// Lets a struct be passed to a kernel. Derive `Clone`, `Copy` and `Zeroable` with it.
///
/// The struct must be `#[repr(C)]` or `#[repr(transparent)]`. Its fields must be `Pod`, and any
/// padding must be written as a field.
#[proc_macro_derive(Pod, attributes(bytemuck))]
pub fn pod(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    derive_pod(&input).unwrap_or_else(Error::into_compile_error).into()
}

/// States that all zeros are a valid value of a struct or a union, as `Pod` needs.
#[proc_macro_derive(Zeroable, attributes(bytemuck))]
pub fn zeroable(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let code = field_types(&input).map(|types| implement(&input, &types, quote!(Zeroable)));
    code.unwrap_or_else(Error::into_compile_error).into()
}

fn derive_pod(input: &DeriveInput) -> syn::Result<Tokens> {
    let (name, types, repr) = (&input.ident, field_types(input)?, repr_of(input));
    let has = |word: &str| repr.iter().any(|it| it == word);
    let refusal = |why: &str| Err(Error::new(name.span(), format!("`{name}` {why}")));
    if matches!(input.data, Data::Union(_)) {
        return refusal("is a union, which may have bytes that are not set; use an array of bytes");
    } else if !has("C") && !has("transparent") {
        return refusal("needs #[repr(C)], or else Rust may reorder its fields");
    }
    let implementation = implement(input, &types, quote!(Pod));
    if has("transparent") || has("packed") || has("packed(1)") {
        return Ok(implementation);
    } else if !input.generics.params.is_empty() {
        return refusal("is generic, so its padding cannot be checked; make it #[repr(C, packed)]");
    }
    let message = format!("`{name}` has padding; write that as a field, or use `fpgart bindings`");
    Ok(quote! {
        const _: () = ::core::assert!(
            ::core::mem::size_of::<#name>() == 0 #(+ ::core::mem::size_of::<#types>())*,
            #message
        );
        #implementation
    })
}

fn field_types(input: &DeriveInput) -> syn::Result<Vec<&Type>> {
    match &input.data {
        Data::Struct(data) => Ok(data.fields.iter().map(|field| &field.ty).collect()),
        Data::Union(data) => Ok(data.fields.named.iter().map(|field| &field.ty).collect()),
        Data::Enum(_) => Err(Error::new(
            input.ident.span(),
            "a kernel may store a value that an enum lacks; use an integer",
        )),
    }
}

/// The entries of its `repr` attributes, such as `C` and `packed(2)`.
fn repr_of(input: &DeriveInput) -> Vec<String> {
    let attributes = input.attrs.iter().filter(|it| it.path().is_ident("repr"));
    let lists = attributes.filter_map(|it| it.meta.require_list().ok());
    let mut entries: Vec<String> = Vec::new();
    for token in lists.flat_map(|list| list.tokens.clone()) {
        match (token, entries.last_mut()) {
            (TokenTree::Ident(word), _) => entries.push(word.to_string()),
            (TokenTree::Group(value), Some(entry)) => *entry += &value.to_string(),
            _ => {}
        }
    }
    entries
}

/// It is sound because it holds only where each field has the trait, and `derive_pod` has ruled
/// out padding.
fn implement(input: &DeriveInput, types: &[&Type], name: Tokens) -> Tokens {
    let (own, mut generics) = (&input.ident, input.generics.clone());
    for field in types {
        generics.make_where_clause().predicates.push(parse_quote!(#field: ::fpgart::#name));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        unsafe impl #parameters ::fpgart::#name for #own #arguments #bounds {}
    }
}
