// SPDX-License-Identifier: GPL-2.0

//! `#[vtable]` with `OwnerModule`.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

fn words(tokens: TokenStream) -> Vec<String> {
    tokens.into_iter().map(|it| it.to_string()).collect()
}

/// Gives a trait or its implementation that type if it has none, and passes it to the kernel's macro.
#[proc_macro_attribute]
pub fn vtable(_: TokenStream, item: TokenStream) -> TokenStream {
    let owner = match words(item.clone()).iter().any(|word| word == "trait") {
        true => "#[doc(hidden)] type OwnerModule: ::kernel::ModuleMetadata;",
        false => "type OwnerModule = crate::LocalModule;",
    };
    let mut tokens: Vec<_> = item.into_iter().collect();
    if let Some(TokenTree::Group(body)) = tokens.last_mut() {
        let mut members = body.stream();
        if !words(body.stream())
            .windows(2)
            .any(|it| it == ["type", "OwnerModule"])
        {
            members.extend(owner.parse::<TokenStream>());
        }
        *body = Group::new(Delimiter::Brace, members);
    }
    let attribute = "#[::kernel::macros::vtable]".parse::<TokenStream>();
    attribute.into_iter().flatten().chain(tokens).collect()
}
