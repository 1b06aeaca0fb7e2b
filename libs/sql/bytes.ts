const nonAscii = /[\u0080-\uffff]/;

/** The UTF-8 bytes of `text`, one character each. */
export function toByteString(text: string): string {
  return nonAscii.test(text) ? Buffer.from(text, 'utf8').toString('latin1') : text;
}

/** Decodes a byte string as UTF-8. Invalid bytes become U+FFFD. */
export function fromByteString(bytes: string): string {
  return nonAscii.test(bytes) ? Buffer.from(bytes, 'latin1').toString('utf8') : bytes;
}
