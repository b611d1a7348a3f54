// The dates that memory shows to models. They are in UTC, since a user's time zone is not known.

const WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const SHOWN_DATE = /\(noted \d{4}-\d\d-\d\d\)|[A-Z][a-z]+day \d{4}-\d\d-\d\d( \d\d:\d\d)? \(UTC\)/g;

/** It has the weekday, which "next Friday" needs and models work out badly. */
export function dayOf(at: number | string, { withTime = false } = {}): string {
  const date = new Date(at);
  const iso = date.toISOString();
  return `${WEEKDAYS[date.getUTCDay()]} ${withTime ? iso.slice(0, 16).replace("T", " ") : iso.slice(0, 10)} (UTC)`;
}

export function dated(line: string, at: string): string {
  return `${line} (noted ${at.slice(0, 10)})`;
}

/** The text as it would be on any day, so that a recorded request is still known tomorrow. */
export function undated(text: string): string {
  return text.replace(SHOWN_DATE, "");
}
