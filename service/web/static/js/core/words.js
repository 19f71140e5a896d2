// Small pieces of English.

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** The service's messages are clauses, to be put after a colon. They mark names with backticks. */
export const sentence = (text) =>
  text && capital(text.replace(/`([^`]*)`/g, "“$1”")) + (/[.?!]$/.test(text) ? "" : ".");
