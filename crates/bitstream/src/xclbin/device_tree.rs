//! The interface uuids in PARTITION_METADATA, which is a flattened device tree.

use object::BigEndian;

use crate::layout::layouts;
use crate::region::{Damage, MAX_NESTING, MAX_TEXT_BYTES, Region};

const MAGIC: u64 = 0xd00d_feed;
const BEGIN_NODE: u64 = 1;
const END_NODE: u64 = 2;
const PROPERTY: u64 = 3;
const NOP: u64 = 4;
const END: u64 = 9;
const UUID_PROPERTY: &[u8] = b"interface_uuid\0";

type Word = object::U32<BigEndian>;

layouts! {
    /// The start of `fdt_header`.
    struct Header: 16 bytes {
        magic: Word,
        totalsize: Word,
        off_dt_struct: Word,
        off_dt_strings: Word,
    }

    /// What stands between the token of a property and its value.
    struct Property: 8 bytes {
        len: Word,
        nameoff: Word,
    }
}

fn number(word: Word) -> u64 {
    word.get(BigEndian).into()
}

pub(super) fn interface_uuids(tree: Region<'_>) -> Result<Vec<String>, Damage> {
    tree.limit("bytes", tree.len(), MAX_TEXT_BYTES)?;
    let word = |offset| tree.field(offset).map(number);
    let rest = |offset: u64| tree.part("a name", offset, tree.len().saturating_sub(offset));
    if word(0)? != MAGIC {
        return Err(tree.malformed("it is not a device tree"));
    }
    let header: Header = tree.field(0)?;
    let (mut offset, strings) = (number(header.off_dt_struct), number(header.off_dt_strings));
    let mut path = Vec::new();
    let mut uuids = Vec::new();
    loop {
        let token = word(offset)?;
        offset += 4;
        match token {
            BEGIN_NODE => {
                let name =
                    rest(offset)?.bytes()?.split(|&byte| byte == 0).next().unwrap_or_default();
                offset += name.len() as u64 + 1;
                path.push(name);
                tree.limit("levels of nesting", path.len() as u64, MAX_NESTING)?;
            }
            END_NODE => path.truncate(path.len().saturating_sub(1)),
            PROPERTY => {
                let Property { len, nameoff } = tree.field(offset)?;
                offset += size_of::<Property>() as u64;
                let value = tree.part("a property", offset, number(len))?;
                let is_uuid = rest(strings + number(nameoff))?.bytes()?.starts_with(UUID_PROPERTY);
                if is_uuid && matches!(path[..], [_, b"interfaces", _]) {
                    uuids.push(value.text()?.into_owned());
                }
                offset += value.len();
            }
            NOP => {}
            END => return Ok(uuids),
            _ => return Err(tree.malformed(format_args!("token {token} before byte {offset}"))),
        }
        offset = offset.next_multiple_of(4);
    }
}
