//! The interface uuids in PARTITION_METADATA, which is a flattened device tree.

use crate::region::{Damage, MAX_NESTING, MAX_TEXT_BYTES, Region};

const MAGIC: u64 = 0xd00d_feed;
const BEGIN_NODE: u64 = 1;
const END_NODE: u64 = 2;
const PROPERTY: u64 = 3;
const NOP: u64 = 4;
const END: u64 = 9;
const UUID_PROPERTY: &[u8] = b"interface_uuid\0";

pub(super) fn interface_uuids(tree: Region<'_>) -> Result<Vec<String>, Damage> {
    tree.limit("bytes", tree.len(), MAX_TEXT_BYTES)?;
    let word = |offset| tree.array(offset).map(|bytes| u64::from(u32::from_be_bytes(bytes)));
    let rest = |offset: u64| tree.part("a name", offset, tree.len().saturating_sub(offset));
    if word(0)? != MAGIC {
        return Err(tree.malformed("it is not a device tree"));
    }
    let (mut offset, strings) = (word(8)?, word(12)?);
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
                let value = tree.part("a property", offset + 8, word(offset)?)?;
                let is_uuid =
                    rest(strings + word(offset + 4)?)?.bytes()?.starts_with(UUID_PROPERTY);
                if is_uuid && matches!(path[..], [_, b"interfaces", _]) {
                    uuids.push(value.text()?.into_owned());
                }
                offset += 8 + value.len();
            }
            NOP => {}
            END => return Ok(uuids),
            _ => return Err(tree.malformed(format_args!("token {token} before byte {offset}"))),
        }
        offset = offset.next_multiple_of(4);
    }
}
