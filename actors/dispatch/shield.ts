/** Calls a user's observer. What it throws, now or later, goes to `report` and never to the work it was watching. */
export function shield(observe: () => unknown, report: (error: unknown) => void): void {
  try {
    const result = observe();
    if (result instanceof Promise) result.catch(report);
  } catch (error) {
    report(error);
  }
}
