//! Calls: of the design's own functions, of built-in ones, and on channels.

use super::Tracking;
use crate::ast::Node;
use crate::checks::Site;
use crate::checks::access::{Action, Passed, first_name, is_group_copy, pointee};
use crate::checks::guards::group_copy_opening;
use crate::dialect::is_in;
use crate::operation::Call;
use crate::survey::BARRIERS;

/// Each lane of their results comes from just one of the first two arguments, or may.
const CHOOSING: &str = "select bitselect mix shuffle2";

impl<'a> Tracking<'a, '_> {
    pub(super) fn call(&mut self, node: &'a Node) {
        let (survey, arguments) = (self.body.survey, node.inner.get(1..).unwrap_or_default());
        let name = survey.built_in(node).unwrap_or_default();
        if let Some(passed) = Passed::by(node, survey) {
            self.wrap(
                node,
                if name.starts_with("vstore") { "FPGART_APART(" } else { "(" },
                |this, _| this.passing(node, &passed, name),
            );
        } else if let Some(Call { channel, value, .. }) = Call::of(node, survey.text) {
            [channel].into_iter().chain(value).for_each(|it| self.visit(it));
        } else if survey.definition(node).is_some() {
            self.wrap(node, format!("FPGART_CALL({}, ", arguments.len() + 1), |this, _| {
                this.operands(arguments)
            });
        } else if is_group_copy(node, survey) {
            let opening = group_copy_opening(&mut self.body, node);
            self.insert(node.span.start, opening);
            self.children(node);
            self.insert(node.span.end, "; })");
        } else if is_in(BARRIERS, name) {
            let site = self.body.site(&node.span, Site::default());
            self.wrap(node, format!("FPGART_BARRIER_AT({site}, "), |_, _| ());
        } else if name == "printf" {
            arguments.iter().for_each(|it| self.use_as("an argument of printf", it));
        } else if let (true, [first, second, third]) = (is_in(CHOOSING, name), arguments) {
            self.wrap(node, "FPGART_EITHER(", |this, _| {
                this.operands([first, second]);
                this.visit(third);
            });
        } else {
            self.children(node);
        }
    }

    fn passing(
        &mut self,
        call: &'a Node,
        &Passed { pointer, action, count, offset }: &Passed<'a>,
        name: &str,
    ) {
        let (survey, synchronizes) = (self.body.survey, name.starts_with("atom"));
        let site = Site {
            name: first_name(pointer).into(),
            action,
            space: survey.variables.space_of(pointee(pointer)),
            argument: self.body.origins.of_pointer(pointer, survey).filter(|_| self.body.is_entry),
            is_indexed: true,
            is_struct: count > 1 || name.is_empty(),
            synchronizes,
            orders: synchronizes && self.has_locks,
            ..Site::default()
        };
        let site = self.body.site(&pointer.span, site);
        let opening = match action {
            Action::Read => format!("FPGART_LOAD({site}, false, {count}, "),
            _ => format!("FPGART_PASSED({site}, {}, {count}, ", name.starts_with("vstore")),
        };
        let others = Call::of(call, survey.text)
            .map_or(Vec::from_iter(call.children()), |it| vec![it.channel]);
        let is_other =
            |it: &&Node| it.id != pointer.id && offset.is_none_or(|offset| it.id != offset.0.id);
        others.into_iter().filter(is_other).for_each(|it| self.visit(it));
        match offset {
            Some((offset, stride)) => {
                self.wrap(offset, format!("0, {opening}FPGART_OFFSET({stride}, ("), Self::visit)
            }
            None => self.insert(pointer.span.start, opening + "("),
        }
        self.base(pointer);
        self.insert(pointer.span.end, "))");
    }
}
