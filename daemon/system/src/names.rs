//! Random names.

/// Letters that cannot be misread, and without vowels cannot spell a word.
pub fn random_letters(count: usize) -> String {
    const LETTERS: &[u8] = b"bcdfghjkmnpqrstvwxz";
    (0..count).map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())])).collect()
}
