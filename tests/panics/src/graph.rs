// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What refers to what in x86-64 ELF files, relocatable or linked.
//!
//! Calling a function, jumping to it and taking its address all count. So a call through a vtable
//! is charged to whoever names the vtable. Data is cut into pieces at each address that is named.

use iced_x86::{Decoder, DecoderOptions, OpKind};
use object::{
    elf::SHF_ALLOC, File, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable,
    Relocation, RelocationKind, RelocationTarget, Section, SectionFlags, SectionIndex, SymbolKind,
};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A section and an offset in it; in a linked file, 0 and an address.
type Place = (usize, u64);

#[derive(Clone)]
enum Target {
    Local(Place),
    Import(String),
}

/// A function or a piece of data.
#[derive(Default)]
pub struct Node {
    /// Demangled, without hashes.
    pub name: String,
    /// The ordinal of the file that defines it.
    pub file: Option<usize>,
    /// Whether it is a Rust symbol.
    pub is_mangled: bool,
    /// The source file and line, if it is a `core::panic::Location`.
    pub location: Option<(String, u32)>,
    /// What it refers to, each with the offset of the first reference.
    pub edges: BTreeMap<usize, u64>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    globals: HashMap<String, usize>,
}

impl Graph {
    fn node(&mut self, symbol: &str) -> usize {
        self.nodes.push(Node {
            name: format!("{:#}", rustc_demangle::demangle(symbol)),
            is_mangled: rustc_demangle::try_demangle(symbol).is_ok(),
            ..Node::default()
        });
        self.nodes.len() - 1
    }

    fn global(&mut self, symbol: &str) -> usize {
        if !self.globals.contains_key(symbol) {
            let node = self.node(symbol);
            self.globals.insert(symbol.into(), node);
        }
        self.globals[symbol]
    }

    /// Adds a file. Its imports are joined to the exports of the others.
    pub fn add(&mut self, ordinal: usize, bytes: &[u8]) -> object::Result<()> {
        let file = File::parse(bytes)?;
        let relocations = relocations(&file)?;
        let (mut starts, mut functions) = (BTreeMap::new(), BTreeMap::new());
        for symbol in file.symbols().filter(|it| it.size() > 0) {
            let Some(section) = symbol.section_index().filter(|_| symbol.is_definition()) else {
                continue;
            };
            let place = (space(&file, section), symbol.address());
            let node = match symbol.is_global() {
                true => self.global(symbol.name()?),
                false => self.node(symbol.name()?),
            };
            self.nodes[node].file = Some(ordinal);
            // Functions with the same code share an address, and each stands for all.
            if let Some(alias) = starts.insert(place, node) {
                self.nodes[alias].edges.insert(node, 0);
                self.nodes[node].edges.insert(alias, 0);
            }
            if symbol.kind() == SymbolKind::Text {
                let code = file.section_by_index(section)?;
                let code = code.data_range(symbol.address(), symbol.size())?;
                functions.insert(place, code.unwrap_or_default());
            }
        }
        let is_code = |(space, address): Place| {
            let before = functions.range(..=(space, address)).next_back();
            before.is_some_and(|(start, code)| {
                start.0 == space && address - start.1 < code.len() as u64
            })
        };

        let mut references = Vec::new();
        for (&start, code) in &functions {
            scan(start, code, &relocations, &mut references);
        }
        let of_data = relocations.iter().filter(|(&place, _)| !is_code(place));
        references.extend(of_data.map(|(&place, (target, _))| (place, target.clone())));

        let mut cuts: BTreeSet<_> = file
            .sections()
            .map(|it| (space(&file, it.index()), it.address()))
            .collect();
        cuts.extend(references.iter().filter_map(|(_, target)| match *target {
            Target::Local(place) if !is_code(place) => Some(place),
            _ => None,
        }));
        for place in cuts {
            starts.entry(place).or_insert_with(|| {
                let node = self.node("(data)");
                self.nodes[node].file = Some(ordinal);
                self.nodes[node].location = location(&file, &relocations, place);
                node
            });
        }

        let around = |place: Place| starts.range(..=place).next_back();
        for (place, target) in references {
            let to = match target {
                Target::Local(place) => around(place).map(|(_, &node)| node),
                Target::Import(symbol) => Some(self.global(&symbol)),
            };
            if let Some(((start, &from), to)) = around(place).zip(to) {
                self.nodes[from]
                    .edges
                    .entry(to)
                    .or_insert(place.1 - start.1);
            }
        }
        Ok(())
    }
}

fn space(file: &File<'_>, section: SectionIndex) -> usize {
    match file.kind() {
        ObjectKind::Relocatable => section.0,
        _ => 0,
    }
}

fn read<'a>(file: &File<'a>, (space, address): Place, size: u64) -> Option<&'a [u8]> {
    let mut sections = file
        .sections()
        .filter(|it| is_loaded(it) && self::space(file, it.index()) == space);
    sections.find_map(|it| it.data_range(address, size).ok()?)
}

fn is_loaded(section: &Section<'_, '_>) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(SHF_ALLOC) != 0)
}

/// A `Location` is the address and the length of a file's name, and then a line.
fn location(file: &File<'_>, relocations: &Relocations, place: Place) -> Option<(String, u32)> {
    let (Target::Local(name), _) = relocations.get(&place)? else {
        return None;
    };
    let (length, line) = read(file, place, 20)?[8..].split_first_chunk()?;
    let name = String::from_utf8_lossy(read(file, *name, u64::from_le_bytes(*length))?);
    let line = u32::from_le_bytes(line.try_into().ok()?);
    name.ends_with(".rs").then(|| (name.into(), line))
}

/// The target of each, and whether it is relative to its own place.
type Relocations = BTreeMap<Place, (Target, bool)>;

fn relocations(file: &File<'_>) -> object::Result<Relocations> {
    let resolve = |it: Relocation| {
        let target = match it.target() {
            RelocationTarget::Symbol(index) => {
                let table = file.dynamic_symbol_table().or(file.symbol_table());
                let symbol = table
                    .expect("a table, since it has a symbol")
                    .symbol_by_index(index)?;
                match symbol.section_index() {
                    Some(section) => Target::Local((
                        space(file, section),
                        symbol.address().wrapping_add_signed(it.addend()),
                    )),
                    None => Target::Import(symbol.name()?.into()),
                }
            }
            _ => Target::Local((0, it.addend() as u64)),
        };
        object::Result::Ok((target, it.kind() != RelocationKind::Absolute))
    };
    let mut all = Relocations::new();
    for (address, it) in file.dynamic_relocations().into_iter().flatten() {
        all.insert((0, address), resolve(it)?);
    }
    for section in file
        .sections()
        .filter(|_| file.kind() == ObjectKind::Relocatable)
    {
        if is_loaded(&section) {
            for (offset, it) in section.relocations() {
                all.insert((section.index().0, offset), resolve(it)?);
            }
        }
    }
    Ok(all)
}

/// Notes what each instruction of a function refers to.
fn scan(
    (space, start): Place,
    code: &[u8],
    relocations: &Relocations,
    found: &mut Vec<(Place, Target)>,
) {
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let (here, next) = ((space, instruction.ip()), instruction.next_ip());
        let before = found.len();
        for (place, (target, is_relative)) in relocations.range(here..(space, next)) {
            let mut target = target.clone();
            // The processor counts from the instruction's end, and the addend allows for that.
            if let (Target::Local((_, address)), true) = (&mut target, is_relative) {
                *address = address.wrapping_add(next - place.1);
            }
            found.push((here, target));
        }
        if found.len() > before {
            continue;
        }
        if instruction.op0_kind() == OpKind::NearBranch64 {
            found.push((here, Target::Local((space, instruction.near_branch64()))));
        } else if instruction.is_ip_rel_memory_operand() {
            found.push((
                here,
                Target::Local((space, instruction.ip_rel_memory_address())),
            ));
        }
    }
}
