//! Reads and writes, of variables and of memory.

use super::{Tracking, copied, is_scalar};
use crate::ast::Node;
use crate::checks::access::{Action, Place, Root, accessed, pointer_operand};
use crate::checks::{Site, Space};
use crate::dialect::is_in;

impl<'a> Tracking<'a, '_> {
    /// What a variable or some memory is set to.
    pub(super) fn value(&mut self, node: &'a Node) {
        match copied(node) {
            Some(source) => self.access(node, source, Action::Read, true),
            None => self.visit(node),
        }
    }

    pub(super) fn access(
        &mut self,
        node: &'a Node,
        whole: &'a Node,
        action: Action,
        is_copied: bool,
    ) {
        let (place, text) = (Place::of(whole, self.body.survey), self.body.survey.text);
        let variable = match place.root {
            Root::Variable(variable) => variable.named(),
            _ => None,
        };
        let is_ignored = matches!(place.root, Root::Temporary(_))
            || self.body.is_channel(whole)
            || (variable.is_some_and(|it| {
                self.ignored.contains(&*it.id) || place.space == Space::Constant
            }) && place.subscripts.is_empty());
        let right = node.inner.get(1).filter(|_| action != Action::Read);
        let keeps = action == Action::Update && !is_in("<<= >>= &=", &node.opcode);
        let outer_target = self.target;
        self.target = if right.is_some() { text.at(&whole.bare().span) } else { outer_target };
        let site = self.site_of(
            &place,
            if action == Action::Update && !keeps { Action::Write } else { action },
        );
        match variable.filter(|it| self.scalars.contains(&*it.id)).map(|it| self.twin(it)) {
            _ if is_ignored => {
                self.insert(node.span.start, if is_copied { "(fpgart_source = 0, " } else { "" });
                self.children(node);
                self.insert(node.span.end, if is_copied { ")" } else { "" });
            }
            Some(twin) => {
                let read =
                    format!("FPGART_ORIGIN_OF({}, {twin})", self.body.site(&whole.span, site));
                let opening = match action {
                    Action::Read => format!("(FPGART_MERGE(*fpgart_origin, {read}), "),
                    _ => format!("FPGART_SET({twin}, {}, ", if keeps { &read } else { "0" }),
                };
                self.wrap(node, opening, |this, _| {
                    right.into_iter().for_each(|it| this.operand(node, it))
                });
            }
            None if action == Action::Read => {
                let site = self.body.site(&whole.span, site);
                self.place(&place, format!("FPGART_LOAD({site}, {is_copied}, 1, "));
            }
            None => {
                let copies = action == Action::Write
                    && place.lanes.is_none_or(|it| it.1.is_none())
                    && right.and_then(copied).is_some();
                let site = self.body.site(&whole.span, site);
                self.wrap(node, format!("FPGART_STORE({site}, {copies}, "), |this, _| {
                    this.place(&place, format!("FPGART_TARGET({site}, "));
                    right.into_iter().for_each(|it| {
                        if copies { this.value(it) } else { this.operand(node, it) }
                    });
                });
            }
        }
        self.target = outer_target;
    }

    fn site_of(&self, place: &Place<'a>, action: Action) -> Site {
        let (object, survey) = (place.object, self.body.survey);
        let argument = match place.root {
            Root::Pointer { pointer, .. } if self.body.is_entry => {
                self.body.origins.of_pointer(pointer, survey)
            }
            _ => None,
        };
        let synchronizes = object
            .type_name
            .desugared()
            .rsplit('*')
            .next()
            .is_some_and(|own| own.contains("volatile"));
        let lanes = place.lanes;
        Site {
            name: place.name().into(),
            action,
            space: place.space,
            is_variable: matches!(place.root, Root::Variable(_)),
            is_indexed: !matches!(place.root, Root::Variable(_)) || !place.subscripts.is_empty(),
            argument,
            lanes,
            is_struct: lanes.is_none() && !is_scalar(object),
            synchronizes,
            orders: synchronizes && self.has_locks,
            ..Site::default()
        }
    }

    fn place(&mut self, place: &Place<'a>, opening: String) {
        self.insert(place.object.span.start, place.before(&opening, self.body.packs));
        match place.root {
            Root::Variable(variable) => self.wrap(variable, "FPGART_ROOT(", |_, _| ()),
            Root::Pointer { pointer, index } => {
                self.base(pointer);
                index.into_iter().for_each(|index| self.visit(index));
            }
            Root::Temporary(_) => {}
        }
        for &(index, bound, array) in &place.subscripts {
            // The last member of a struct may stand for an array of any length.
            if bound <= 1 && matches!(place.root, Root::Pointer { .. }) {
                self.visit(index);
                continue;
            }
            let site = Site { name: array.into(), bound, ..Site::default() };
            let site = self.body.site(&index.span, site);
            self.wrap(index, format!("FPGART_INDEX({site}, {bound}, "), Self::visit);
        }
        self.insert(place.object.span.end, "))))");
        place.lane_indices.iter().for_each(|index| self.visit(index));
    }

    /// Marks the pointer that an address is computed from, which tells what it is meant to be in.
    pub(super) fn base(&mut self, pointer: &'a Node) {
        match pointer_operand(pointer).filter(|_| accessed(pointer).is_none()) {
            Some(operand) => {
                for child in pointer.children() {
                    if std::ptr::eq(child, operand) { self.base(child) } else { self.visit(child) }
                }
            }
            None => self.wrap(pointer, "FPGART_BASE(", Self::visit),
        }
    }
}
