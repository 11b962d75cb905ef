// Turns values into text for people.

const hidden = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
// Emoji and several scripts need these after a character of their own.
const joiners = '\u200c\u200d\ufe0e\ufe0f';

/** Spells out each character that could hide text or reorder it. */
export function visible(text) {
  return text.replaceAll('\r\n', '\n').replace(hidden, (char, at, whole) => {
    if (char === '\n' || char === '\t' || (joiners.includes(char) && whole.charCodeAt(at - 1) > 0x7f)) return char;
    return `‹U+${char.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}›`;
  });
}

export const clip = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);

/** Takes a string too, as which 64-bit numbers arrive. */
export const number = (value) => Number(value).toLocaleString('en');

export const count = (value, noun) => `${number(value)} ${noun}${Number(value) === 1 ? '' : 's'}`;

export function duration(milliseconds) {
  const seconds = Math.max(0, milliseconds / 1000);
  const [unit, size] = [['d', 86400], ['h', 3600], ['m', 60]].find(([, least]) => seconds >= least) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

/** Makes a sentence of one of the node's messages. */
export const sentence = (text) => text.trim().replace(/^[a-z](?=[a-z]*[ ,])/, (first) => first.toUpperCase()).replace(/[^.!?]$/, '$&.');

/** Makes words of a code such as protected_path. */
export const words = (code) => code.replaceAll('_', ' ').replace(/^./, (first) => first.toUpperCase());

/** Node ids start alike, and commands take the end of one for the whole. */
export const nodeName = (id) => id.slice(-6);

export const fromBase64 = (encoded) => {
  const binary = atob(encoded);
  return new TextDecoder().decode(new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i)));
};

export const toBase64 = (text) => btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(''));
