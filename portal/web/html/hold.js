(digest, ...inputs) => {
  // A refresh reuses elements by position, so it would move what is being typed to another row's form.
  const element = document.getElementById("{{ element }}"), asked = JSON.stringify(inputs.slice(0, {{ inputs }}));
  const isEditing = element?.querySelector("details[open]:not([data-live]) form") && element.asked === asked;
  if (element) element.asked = asked;
  return [isEditing ? "{{ held }}" : digest, ...inputs];
}
