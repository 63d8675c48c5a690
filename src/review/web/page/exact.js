// A visitor's bytes that are not UTF-8, spelled out as the terminal commands do.

// One whole character, or else one byte.
const NOT_ASCII = /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|[\x80-\xff]/g;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

const spell = (bytes) =>
  bytes.length > 1 ? decoder.decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))) : `\\x${bytes.charCodeAt(0).toString(16)}`;

/** A field of an event or a change. The field itself has U+FFFD for each such byte, so two names could look the same. */
export function exact(record, field) {
  const encoded = record[`${field}_base64`];
  try {
    return encoded ? atob(encoded).replace(NOT_ASCII, spell) : record[field];
  } catch {
    return record[field];
  }
}
