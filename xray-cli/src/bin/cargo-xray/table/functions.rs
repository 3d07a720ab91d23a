//! Decides which machine functions are traced, and which of them count as one.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use wildmatch::WildMatch;
use xray_analysis::{InstrumentationMap, MapSled, SledKind, Symbol};
use xray_fmt::{CompiledTable, FunctionId, Note, POLLS_SUFFIX, SledRole, crate_in_name};

use super::code::Code;
use super::names::{ALLOCATOR_SHIMS, Name};
use crate::settings::{Naming, RUNTIME_CRATES};

/// The body of an async function is the first closure in it.
const FIRST_CLOSURE: &str = "::{closure#0}";

/// One run of entries in the map.
struct MachineFunction<'a> {
    id: FunctionId,
    sleds: &'a [MapSled],
    name: Name,
    symbol: Symbol,
}

/// All the instances that are logged under the id of the first.
struct Traced<'a> {
    first: &'a MachineFunction<'a>,
    name: String,
    krate: &'a str,
}

/// The bytes of a [`CompiledTable`].
pub fn table(map: &InstrumentationMap, code: &Code<'_>, naming: &Naming) -> Result<Vec<u8>> {
    let symbols = map.symbols(|_| true).into_iter();
    let all = Vec::from_iter(map.sleds().chunk_by(|a, b| a.id == b.id).zip(symbols).map(
        |(sleds, (id, symbol))| {
            let name = Name::of(symbol.name.as_deref().unwrap_or_default());
            MachineFunction { id, sleds, name, symbol }
        },
    ));
    let program = Program::new(&all, code);
    let crates = Crates::new(&naming.crates);

    let (mut sleds, mut traced, mut places) =
        (Vec::new(), Vec::<Traced<'_>>::new(), HashMap::new());
    for function in &all {
        let (name, polled) = (&function.name, program.polled_by(function));
        let krate = polled.and_then(crate_in_name).unwrap_or(&name.krate);
        let roles = program
            .roles(function)
            .filter(|_| crates.has(krate) && !program.is_traced_already(function, polled));
        let Some(roles) = roles else {
            sleds.extend(function.sleds.iter().map(|_| None));
            continue;
        };
        let (shown, key) = match (polled, naming.instances) {
            (Some(polled), false) => {
                (format!("{polled}{POLLS_SUFFIX}"), (POLLS_SUFFIX.into(), polled.into()))
            }
            (None, false) => (name.plain.clone(), name.key()),
            (_, true) => (name.instance.clone(), (name.key().0, name.instance.clone())),
        };
        // C can have several static functions of one name.
        let key = (key, krate.is_empty().then_some(function.id));
        let place = *places.entry(key).or_insert_with(|| {
            traced.push(Traced { first: function, name: shown.clone(), krate });
            traced.len() - 1
        });
        if traced[place].name != shown {
            traced[place].name = name.for_any_type();
        }
        sleds.extend(roles.into_iter().map(|role| role.map(|role| (traced[place].first.id, role))));
    }

    let unmatched = crates.unmatched(all.iter().map(|it| &*it.name.krate));
    let remarks = Vec::from_iter((!naming.crates.is_empty()).then(|| {
        let crates = naming.crates.join(",");
        let unmatched = unmatched.map(|it| {
            format!("; `{it}` matches no crate with a function of its own in this program")
        });
        format!(
            "only the crates that match `{crates}` were built to be traced{}",
            unmatched.unwrap_or_default()
        )
    }));
    ensure!(
        all.len() < 1 << 20,
        "the program has more than a million functions, which is more than a log can number"
    );
    let annotated =
        all.iter().filter(|it| code.is_attributes(&it.sleds[0])).map(|it| it.id.to_string());
    let except = &Vec::from_iter(annotated).join(" ");
    let notes = traced.iter().flat_map(Traced::notes).chain([Note::Compiled { except }]);
    let notes = notes.chain(remarks.iter().map(|it| Note::Remark(it)));
    Ok(CompiledTable::encode(&sleds, notes))
}

impl Traced<'_> {
    fn notes(&self) -> impl Iterator<Item = Note<'_>> {
        let (Self { first, name, krate }, id) = (self, self.first.id);
        let Symbol { ref file, line, .. } = first.symbol;
        let is_misleading = !krate.is_empty() && crate_in_name(name) != Some(krate);
        let function = Note::Function { id, is_async: false, arguments: "", line, file, name };
        std::iter::once(function)
            .chain(is_misleading.then_some(Note::Crate { function: id, name: krate }))
    }
}

/// What the whole program says about each of its functions.
struct Program<'a> {
    code: &'a Code<'a>,
    /// The plain names of the functions that have machine code of their own.
    not_inlined: HashSet<&'a str>,
    /// The plain names of the functions that are known to be async bodies, from any instance.
    async_bodies: HashSet<&'a str>,
    /// The keys and the plain names of the functions that have `#[xray]`.
    annotated: HashSet<(String, String)>,
    annotated_names: HashSet<&'a str>,
    /// The functions with which the attribute describes them to the runtime.
    descriptions: HashSet<&'a str>,
}

impl<'a> Program<'a> {
    fn new(all: &'a [MachineFunction<'a>], code: &'a Code<'a>) -> Self {
        // The attribute's entry is in a function that is nested in the annotated one.
        let nested = all.iter().filter(|it| code.is_attributes(&it.sleds[0])).map(|it| &it.name);
        let descriptions = nested.clone().map(|name| &*name.plain).collect();
        let nested = nested.filter(|name| !name.plain.ends_with("_block"));
        let mut program = Self {
            code,
            async_bodies: HashSet::new(),
            descriptions,
            not_inlined: all.iter().map(|it| &*it.name.plain).collect(),
            annotated: nested.clone().map(Name::outer_key).collect(),
            annotated_names: nested
                .filter_map(|name| Some(name.plain.rsplit_once("::")?.0))
                .collect(),
        };
        let own_body = |it: &'a MachineFunction<'_>| {
            program.async_body_in(it).filter(|&body| body == it.name.plain)
        };
        program.async_bodies = all.iter().filter_map(own_body).collect();
        program
    }

    /// The role of each of its sleds, if it is ours to trace. Those of events have none.
    fn roles(&self, function: &MachineFunction<'_>) -> Option<Vec<Option<SledRole>>> {
        let is_clangs = self.code.has_clangs_runtime && function.name.krate.is_empty();
        let role = |sled: &MapSled| match sled.kind {
            SledKind::CustomEvent | SledKind::TypedEvent => Some(None),
            _ => self.code.role(sled).map(Some),
        };
        let is_ours = !is_clangs && function.name.krate != ALLOCATOR_SHIMS;
        function.sleds.iter().map(role).collect::<Option<_>>().filter(|_| is_ours)
    }

    /// The async function that a call of `function` is one poll of.
    fn polled_by(&self, function: &'a MachineFunction<'_>) -> Option<&'a str> {
        let known = self.async_bodies.get(&*function.name.plain).copied();
        known.or_else(|| self.async_body_in(function))?.strip_suffix(FIRST_CLOSURE)
    }

    /// The async body that is `function` itself, or that has been inlined into it if it is an
    /// executor's generic `poll`. With other closures inlined, the machine code cannot tell.
    fn async_body_in(&self, function: &'a MachineFunction<'_>) -> Option<&'a str> {
        let Name { plain, arguments, .. } = &function.name;
        let closures = arguments.iter().filter(|it| it.ends_with(FIRST_CLOSURE));
        let mut inlined =
            Vec::from_iter(closures.filter(|it| !self.not_inlined.contains(it.as_str())));
        inlined.dedup();
        let body = match inlined[..] {
            [] => plain,
            [only] if plain.trim_end_matches(FIRST_CLOSURE).ends_with("::poll") => only,
            _ => return None,
        };
        let is_async =
            body.ends_with(FIRST_CLOSURE) && self.code.has_async_body(function.sleds[0].function);
        is_async.then_some(body)
    }

    /// Whether the attribute traces it, or it is a part of the attribute's code. In a debug build an
    /// exit is in the destructor of a guard, and a call of that destructor would outlast the exit.
    fn is_traced_already(&self, function: &MachineFunction<'_>, polled: Option<&str>) -> bool {
        let name = &function.name;
        let is_ours = |path: &str| RUNTIME_CRATES.iter().any(|it| path.contains(it));
        let is_guard =
            |text: &str| is_ours(text) || !self.annotated.is_empty() && text.contains("::Exit");
        is_ours(&name.krate)
            || name.plain.starts_with("core::ptr::drop_in_place") && is_guard(&name.plain)
            || self.annotated.contains(&name.key())
            || polled.is_some_and(|it| self.annotated_names.contains(it))
            || self.descriptions.contains(name.plain.as_str())
    }
}

/// The patterns of `--crates`.
struct Crates {
    chosen: Vec<WildMatch>,
    excluded: Vec<WildMatch>,
}

impl Crates {
    fn new(lists: &[String]) -> Self {
        let patterns =
            lists.iter().flat_map(|it| it.split(',')).map(|it| it.trim().replace('-', "_"));
        let (excluded, chosen): (Vec<_>, Vec<_>) =
            patterns.filter(|it| !it.is_empty()).partition(|it| it.starts_with('!'));
        let compile = |list: Vec<String>| {
            list.iter().map(|it| WildMatch::new(it.trim_start_matches(['!', ' ']))).collect()
        };
        Self { chosen: compile(chosen), excluded: compile(excluded) }
    }

    fn has(&self, krate: &str) -> bool {
        let is_among = |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(krate));
        (self.chosen.is_empty() || is_among(&self.chosen)) && !is_among(&self.excluded)
    }

    /// A pattern that is most likely mistyped. It is no error, since each test is a program of its own.
    fn unmatched<'a>(&self, crates: impl Iterator<Item = &'a str> + Clone) -> Option<&WildMatch> {
        self.chosen.iter().find(|pattern| !crates.clone().any(|it| pattern.matches(it)))
    }
}
