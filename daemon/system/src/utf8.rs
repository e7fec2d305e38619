//! Cuts text between characters.

/// The length of `bytes` without a character whose remaining bytes are on the next page.
pub fn whole_characters(bytes: &[u8]) -> usize {
    let last_start = (bytes.len().saturating_sub(3)..bytes.len()).rfind(|&at| bytes[at] >= 0xc0);
    let is_cut =
        |&at: &usize| str::from_utf8(&bytes[at..]).is_err_and(|error| error.error_len().is_none());
    last_start.filter(is_cut).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::whole_characters;

    #[test]
    fn a_page_never_ends_inside_a_character() {
        let bytes = "a😀".as_bytes();
        let lengths: Vec<_> = (0..=5).map(|length| whole_characters(&bytes[..length])).collect();
        assert_eq!(lengths, [0, 1, 1, 1, 1, 5]);
        assert_eq!(whole_characters(b"a\xff"), 2);
    }
}
