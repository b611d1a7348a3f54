/** The child's half of `startProcess`: calls the methods of `target` as the test asks. */
export function serveCalls(target) {
  process.on("message", async ({ call, method, args }) => {
    try {
      process.send({ call, value: await target[method](...args) });
    } catch ({ code, message }) {
      process.send({ call, error: { code, message } });
    }
  });
  process.send({ ready: true });
}
