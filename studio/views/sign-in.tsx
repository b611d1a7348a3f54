import type { JSX } from "preact";
import { signIn } from "../api.ts";
import { useAction } from "../hooks.ts";
import { Problem } from "../parts/basics.tsx";

export function SignIn({ refusal }: { refusal?: Error }): JSX.Element {
  const { error, act } = useAction();
  return (
    <main class="sign-in">
      <form
        class="panel"
        onSubmit={(event) => {
          event.preventDefault();
          const token = String(new FormData(event.currentTarget).get("token")).trim();
          act(() => signIn(token).then(() => location.reload()));
        }}
      >
        <h1>Troupe Studio</h1>
        <p class="muted">
          This page has no valid token. Open the link that <code>troupe dev</code> printed, or paste your own or the
          server's.
        </p>
        <label class="field">
          <span>Token</span>
          <input name="token" type="password" required autofocus />
        </label>
        <Problem error={error ?? refusal} />
        <footer>
          <button type="submit" class="primary">
            Open
          </button>
        </footer>
      </form>
    </main>
  );
}
