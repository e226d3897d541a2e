// Notes whether the button was ever disabled, where the next page can still read it.
new MutationObserver(() => sessionStorage.setItem("disabled", "yes")).observe(document.querySelector("#pay"), {
  attributeFilter: ["disabled"],
});

// Pays as a front-end would. A FormData has another boundary each time that it is sent.
async function pay(url, options, email = "ann@example.com") {
  const body = new FormData();
  body.set("email", email);
  body.set("method", "fetch");
  try {
    const response = await onceward.fetch(url, { method: "POST", body }, options);
    return response.ok ? await response.text() : response.status;
  } catch (error) {
    return error.name;
  }
}
