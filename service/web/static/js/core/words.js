// Small pieces of English.

export const plural = (noun) => (noun === "person" ? "people" : `${noun}s`);

export const count = (number, noun) => `${number} ${number === 1 ? noun : plural(noun)}`;

export const one = (noun) => `${/^[aeiou]/.test(noun) ? "an" : "a"} ${noun}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The service's messages are clauses, to be put after a colon. They mark names with backticks. */
export const sentence = (text) =>
  text && capital(text.replace(/`([^`]*)`/g, "“$1”")) + (/[.?!]$/.test(text) ? "" : ".");
