//! Rewrites that save every backend some passes over memory.

mod attention;
mod epilogue;
mod gelu;
mod layer_norm;
mod quantised;

use std::collections::{HashMap, HashSet};

use etalon_core::{Flags, Value};
use etalon_ops::Case;
use etalon_ops::recipe::Strided;

use crate::program::Instruction;
use crate::{Origin, Program, view};

/// One instruction that does the work of several, in the place of the last.
struct Merger {
    /// Their indices. The first one's node stands for all.
    parts: Vec<usize>,
    case: Case,
    views: Vec<(&'static str, Strided)>,
    /// The operator of that node, if it is no longer the first one's.
    kind: Option<&'static str>,
}

/// The operand of a pairwise instruction that is not the one being followed.
enum Other {
    Number(f64),
    Array(Strided),
}

struct Fuser {
    program: Program,
    slots: Vec<Option<Instruction>>,
    /// By store: an instruction for each operand that reads it, and `usize::MAX` if it is a result.
    readers: HashMap<usize, Vec<usize>>,
}

impl Program {
    /// With fewer and larger steps, none of which has a case whose id is among the `refused`.
    pub fn fused(&self, refused: &HashSet<String>) -> Program {
        let slots = vec![None; self.instructions.len()];
        let readers = self.results().map(|store| (store, vec![usize::MAX])).collect();
        let mut fuser = Fuser { program: self.clone(), slots, readers };
        self.instructions.iter().enumerate().for_each(|(at, one)| fuser.put(at, one.clone()));
        // The patterns go first, since a layer would take their first or last step for itself.
        let finders: [fn(&mut Fuser, usize) -> Option<Merger>; 7] = [
            attention::find,
            layer_norm::find,
            gelu::find,
            quantised::find_scaling,
            epilogue::find,
            quantised::find_requantisation,
            quantised::find_sum,
        ];
        for find in finders {
            for at in 0..self.instructions.len() {
                if let Some(merger) =
                    find(&mut fuser, at).filter(|one| !refused.contains(one.case.id()))
                {
                    fuser.merge(merger);
                }
            }
        }
        let mut program =
            Program { instructions: fuser.slots.into_iter().flatten().collect(), ..fuser.program };
        program.prune();
        program
    }
}

impl Fuser {
    fn put(&mut self, at: usize, instruction: Instruction) {
        instruction
            .stores(Flags::READ)
            .for_each(|store| self.readers.entry(store).or_default().push(at));
        self.slots[at] = Some(instruction);
    }

    fn merge(&mut self, Merger { parts, case, views, kind }: Merger) {
        let mut origins: Vec<Origin> = Vec::new();
        for &at in &parts {
            let part = self.slots[at].take().expect("an instruction");
            for store in part.stores(Flags::READ) {
                self.readers.entry(store).or_default().retain(|&reader| reader != at);
            }
            origins.extend([part.origin].into_iter().chain(part.fused));
        }
        origins.dedup();
        let origin = match kind {
            Some(kind) => Origin { kind: kind.to_owned(), ..origins[0].clone() },
            None if origins.len() > 1 => origins.remove(0),
            None => origins[0].clone(),
        };
        let named =
            |name| views.iter().find(|(own, _)| *own == name).expect("each operand").1.clone();
        let views = case.signature().tensors.iter().map(|tensor| named(tensor.name)).collect();
        let last = parts.into_iter().max().expect("several parts");
        self.put(last, Instruction { case, views, origin, fused: origins });
    }

    /// The instruction at an index, if it is still there and has one of these ops.
    fn get(&self, at: usize, ops: &[&str]) -> Option<&Instruction> {
        self.slots.get(at)?.as_ref().filter(|one| ops.contains(&one.case.op().name))
    }

    fn z(&self, at: usize) -> &Strided {
        self.slots[at].as_ref().and_then(|one| one.view("z")).expect("an instruction")
    }

    /// Those that read an instruction's result.
    fn readers(&self, at: usize) -> &[usize] {
        self.readers.get(&view::store(self.z(at))).map_or(&[], Vec::as_slice)
    }

    /// The only instruction that reads the result of another, if it has one of these ops.
    fn next(&self, at: usize, ops: &[&str]) -> Option<usize> {
        let &[next] = self.readers(at) else { return None };
        self.get(next, ops).map(|_| next)
    }

    /// The same, where it takes that as x, element for element.
    fn next_on_x(&self, at: usize, ops: &[&str]) -> Option<usize> {
        self.next(at, ops).filter(|&next| {
            self.get(next, ops)
                .and_then(|one| one.view("x"))
                .is_some_and(|x| is_same(x, self.z(at)))
        })
    }

    /// What a pairwise instruction combines with all of `own`, element for element. Where the order
    /// matters, `own` must be x.
    fn other(&self, at: usize, own: &Strided) -> Option<Other> {
        let instruction = self.slots[at].as_ref()?;
        let (x, y) = (instruction.view("x")?, instruction.view("y"));
        let commutes = ["add", "multiply"].contains(&instruction.case.op().name);
        let other = match y {
            None => {
                return number(instruction, "scalar")
                    .filter(|_| is_same(x, own))
                    .map(Other::Number);
            }
            Some(y) if is_same(x, own) => y,
            Some(y) if commutes && is_same(y, own) => x,
            Some(_) => return None,
        };
        let single = other.distinct();
        Some(match other.is_constant && single.count() == 1 {
            true => Other::Number(self.program.values(&single)?[0]),
            false => Other::Array(other.clone()),
        })
    }

    /// The next instruction, where it has this op and some number.
    fn next_with_number(&self, at: usize, op: &str) -> Option<(usize, f64)> {
        let next = self.next(at, &[op])?;
        let Other::Number(number) = self.other(next, self.z(at))? else { return None };
        Some((next, number))
    }

    /// For each of `len` places that lie `stride` apart in a row-major operand, the one value that a
    /// constant beside it has there.
    fn per_place(&self, other: &Other, len: usize, stride: isize) -> Option<Vec<f64>> {
        let constant = match other {
            Other::Number(number) => return Some(vec![*number; len]),
            Other::Array(array) => Some(array).filter(|array| array.is_constant)?,
        };
        self.program.values(&along(constant, len, stride)?)
    }
}

/// An operand as a vector, if it changes only among the `len` places that lie `stride` apart in a row-major one.
fn along(array: &Strided, len: usize, stride: isize) -> Option<Strided> {
    let (own, strides) = (array.distinct(), view::dense(0, array.dtype, &array.shape).strides);
    let axis = own.shape.iter().position(|&size| size == len)?;
    (own.count() == len && strides[axis] == stride).then(|| own.permuted(&[axis]))
}

/// Whether a view goes through all elements of a compact one, in the order of their memory.
fn is_same(view: &Strided, compact: &Strided) -> bool {
    (view.place, view.offset, view.count()) == (compact.place, compact.offset, compact.count())
        && view::is_row_major(view)
}

fn number(instruction: &Instruction, name: &str) -> Option<f64> {
    match instruction.case.signature().attributes.iter().find(|(own, _)| own == name)? {
        (_, Value::Reals(reals)) => reals.first().copied(),
        _ => None,
    }
}
