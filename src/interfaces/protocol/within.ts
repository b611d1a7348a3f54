/** What the work comes to, or nothing once the time is up. The work goes on either way. */
export function within<Result>(ms: number | undefined, work: Promise<Result>): Promise<Result | undefined> {
  if (ms === undefined) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, undefined);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
