// Keeps a new session's key where no other origin can read it, and goes on to the page asked for.

localStorage.setItem("session-key", document.documentElement.dataset.key);
location.replace(`/${location.hash}`);
