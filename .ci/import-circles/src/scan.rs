//! Reads what each module of a crate defines, and the paths that it mentions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, mem};

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, LitStr, Meta, Token, UseTree, Visibility};

pub type Segments = Vec<String>;

/// Keyed by the path from the crate's root.
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub items: Vec<String>,
    pub macros: Vec<String>,
    pub macro_calls: Vec<String>,
    /// A `use` inside a function counts for the whole module.
    pub aliases: Vec<(String, Segments)>,
    pub globs: Vec<Segments>,
    pub reexports: Vec<Segments>,
    /// Paths in code and in private `use` items.
    pub mentions: Vec<Segments>,
}

/// A module with a `cfg_attr(.., path = ..)` is read from that file if `alternative` is set.
pub fn scan(src: &Path, alternative: bool) -> Modules {
    let modules = Modules::new();
    let mut scanner = Scanner {
        modules,
        alternative,
    };
    scanner.file(Vec::new(), &src.join("lib.rs"), src);
    scanner.modules
}

struct Scanner {
    modules: Modules,
    alternative: bool,
}

impl Scanner {
    fn file(&mut self, path: Segments, file: &Path, folder: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|e| panic!("{file:?}: {e}"));
        let parsed = syn::parse_file(&text).unwrap_or_else(|e| panic!("{file:?}: {e}"));
        if !parsed.attrs.iter().any(is_test_only) {
            self.items(path, file, folder, &parsed.items);
        }
    }

    fn items(&mut self, path: Segments, file: &Path, folder: &Path, items: &[Item]) {
        let mut module = Module {
            file: file.into(),
            ..Module::default()
        };
        for item in items.iter().filter(ships) {
            let Item::Mod(child) = item else {
                module.define(item);
                module.visit_item(item);
                continue;
            };
            let name = child.ident.to_string();
            let folder = folder.join(&name);
            let path = [path.clone(), vec![name]].concat();
            if let Some((_, items)) = &child.content {
                self.items(path, file, &folder, items);
                continue;
            }
            let named = child
                .attrs
                .iter()
                .find_map(|attr| self.named_file(&attr.meta));
            let file = (named.map(|named| file.with_file_name(named)))
                .or(Some(folder.with_extension("rs")).filter(|file| file.exists()))
                .unwrap_or(folder.join("mod.rs"));
            self.file(path, &file, &folder);
        }
        self.modules.insert(path, module);
    }

    fn named_file(&self, meta: &Meta) -> Option<String> {
        if self.alternative && meta.path().is_ident("cfg_attr") {
            return arguments(meta)
                .iter()
                .find_map(|meta| self.named_file(meta));
        }
        let value = &meta.require_name_value().ok()?.value;
        let text = syn::parse2::<LitStr>(value.to_token_stream()).ok()?;
        meta.path().is_ident("path").then(|| text.value())
    }
}

fn arguments(meta: &Meta) -> Punctuated<Meta, Token![,]> {
    let list = meta.require_list();
    let parsed = list.and_then(|list| list.parse_args_with(Punctuated::parse_terminated));
    parsed.unwrap_or_default()
}

fn is_test_only(attr: &Attribute) -> bool {
    fn needs_test(meta: &Meta) -> bool {
        let is = |name| meta.path().is_ident(name);
        is("test") || ((is("cfg") || is("all")) && arguments(meta).iter().any(needs_test))
    }
    needs_test(&attr.meta)
}

/// Reads the attributes back from the tokens, since syn has no one way to ask a node for them.
fn ships(node: &impl ToTokens) -> bool {
    let leading = |input: ParseStream<'_>| {
        let attrs = Attribute::parse_outer(input);
        input.parse::<TokenStream>().and(attrs)
    };
    let attrs = leading.parse2(node.to_token_stream());
    !attrs.unwrap_or_default().iter().any(is_test_only)
}

impl Module {
    fn define(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => &item.ident,
            Item::Enum(item) => &item.ident,
            Item::Fn(item) => &item.sig.ident,
            Item::Static(item) => &item.ident,
            Item::Struct(item) => &item.ident,
            Item::Trait(item) => &item.ident,
            Item::Type(item) => &item.ident,
            Item::Union(item) => &item.ident,
            Item::Macro(item) => {
                return self.macros.extend(item.ident.iter().map(Ident::to_string));
            }
            _ => return,
        };
        self.items.push(name.to_string());
    }

    fn import(&mut self, mut path: Segments, tree: &UseTree, public: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, public);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.import(path.clone(), tree, public));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let alias = alias.or(path.last().cloned()).unwrap_or_default();
        self.aliases.push((alias, path.clone()));
        if public {
            self.reexports.push(path);
        } else {
            self.mentions.push(path);
        }
    }

    /// A macro's input cannot be parsed, so any run of `a::b::c` in it is taken for a path.
    fn mention_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons, mut after_dot) = (Segments::new(), 0, false);
        for token in tokens {
            match &token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
                TokenTree::Ident(name) if !after_dot => {
                    if mem::take(&mut colons) != 2 {
                        self.mentions.push(mem::take(&mut path));
                    }
                    path.push(name.to_string());
                }
                TokenTree::Group(group) => self.mention_tokens(group.stream()),
                _ => self.mentions.push(mem::take(&mut path)),
            }
            after_dot = matches!(token, TokenTree::Punct(mark) if mark.as_char() == '.');
        }
        self.mentions.push(path);
    }
}

macro_rules! skip_test_code {
    ($($visit:ident: $Node:ident,)+) => {$(
        fn $visit(&mut self, node: &syn::$Node) {
            if ships(node) {
                visit::$visit(self, node);
            }
        }
    )+};
}

impl Visit<'_> for Module {
    skip_test_code! {
        visit_arm: Arm,
        visit_field: Field,
        visit_field_value: FieldValue,
        visit_impl_item: ImplItem,
        visit_stmt: Stmt,
        visit_trait_item: TraitItem,
        visit_variant: Variant,
    }

    fn visit_attribute(&mut self, _: &Attribute) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let public = !matches!(item.vis, Visibility::Inherited);
        self.import(Vec::new(), &item.tree, public);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string());
        self.mentions.push(segments.collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let name = call.path.segments.last();
        self.macro_calls
            .extend(name.map(|name| name.ident.to_string()));
        self.visit_path(&call.path);
        self.mention_tokens(call.tokens.clone());
    }
}
